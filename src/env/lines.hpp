#pragma once

// The lines of a plan. Each is a line of a requirements file, with these differences:
//   lab-utils==1.2 --index lab=URL   is asked of that index alone; likewise with --find-links
//   lab-utils --index A --index B    is asked of those alone, in turn; resolving leaves one
//   --index URL                      is an index that is asked before the public one
//   -e ./libs/tool                   is a path from the project's root
//   --override NAME>=1               among the constraints, replaces what others ask of a package
// python/tpuport/remote/packages.py reads them too.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "project/requirement.hpp"

namespace tpuport::env {

inline constexpr std::string_view kOverride = "--override ";

struct Line {
  /// Empty for an index's own line.
  std::string requirement;
  /// The option with its value, as in `Requirement::index`, and the value's parts.
  std::string index;
  std::string index_name;
  std::string place;
  bool is_flat = false;
};

Line parse_line(std::string_view text);

/// Local paths are made relative to `root`.
std::string line_of(project::Requirement requirement, const std::filesystem::path& root);

/// The constraint under which nothing can bring this package in.
std::string exclusion_of(std::string_view name);

/// Empty if the line does not tell.
std::string name_in(std::string_view line);

/// The file or folder on this machine that the line needs, as the line has it.
std::optional<std::string> local_path_in(std::string_view line);

/// A ${VARIABLE} in a credential's place is none.
bool holds_credential(const std::string& line);

/// Without the user and password of its URLs, but for the `git@` of SSH.
std::string without_credentials(std::string text);

bool is_public_index(std::string_view index);

/// Whether it is a public one that serves the builds of frameworks for one kind of GPU.
bool is_gpu_index(std::string_view index);

}  // namespace tpuport::env
