#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "project/packages.hpp"

namespace tpuport::project {

/// What an entry of a manifest says.
enum class Role : std::uint8_t {
  install,
  /// Limits the package if something asks for it.
  constraint,
  /// Takes the place of what other packages ask of it.
  override,
  /// The release that a lock file records.
  locked,
  /// Only where the package comes from.
  source,
  /// An index to ask before the public one, or in its place.
  index,
  only_index,
  /// The releases of Python that the project allows.
  python,
  /// Another requirements file, in `url`. `read_manifest` puts its entries in this one's place.
  include,
  include_constraints,
  /// What cannot be followed. It has a `name` if that must not be taken from the public index.
  skipped,
};

/// One package that a project asks for, or another entry of its manifests.
struct Requirement {
  /// Normalised. Empty if a URL or a path does not tell it.
  std::string name;
  /// Such as "[cuda12]", or empty.
  std::string extras;
  /// In pip's syntax without spaces, such as ">=2.1,<3".
  std::string specifier;
  /// Or the path of a local file or folder.
  std::string url;
  std::string marker;
  /// The extra or dependency group that asks for it; empty if it is always needed.
  std::string group;
  /// As uv's options have it: "--index [NAME=]URL" or "--find-links PLACE". Empty for any index.
  std::string index;
  /// For a skipped entry, its text and why.
  std::string written;
  std::string reason;
  Role role = Role::install;
  bool from_conda = false;
  bool is_editable = false;
  /// The name was read from the URL, and the installer might not agree.
  bool is_name_guessed = false;
  std::filesystem::path path;
  std::uint32_t line = 0;

  [[nodiscard]] bool is_local() const { return !url.empty() && !url.contains("://"); }
  [[nodiscard]] bool has_source() const { return !url.empty() || !index.empty(); }

  /// As a line of a requirements file, without the index.
  [[nodiscard]] std::string to_pip() const;
};

/// Reads what pip accepts: "name[extras]>=1; marker", "name @ url", or a URL. Gives nothing for
/// options, bare paths and what is malformed.
std::optional<Requirement> parse_pip_requirement(std::string_view text);

/// The path that a file: URL names; any other text as it is.
std::string path_of_url(std::string_view url);

/// Reads "channel::name=1.2=build". The name becomes pip's where the two are known to differ.
std::optional<Requirement> parse_conda_requirement(std::string_view text);

/// The releases that a specifier may allow, both ends included.
struct ReleaseRange {
  static constexpr int kAny = 9999;

  Release lowest = {0, 0};
  Release highest = {kAny, kAny};
};

/// Goes by the specifier, or by the version in a wheel's URL.
ReleaseRange allowed_releases(const Requirement& requirement);

}  // namespace tpuport::project
