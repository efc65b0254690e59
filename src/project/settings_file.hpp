#pragma once

// Adds to another program's settings, and leaves every byte that was there.

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tpuport::project {

/// The text of a settings file, which its name says is TOML, YAML, or else JSON that may have
/// comments and trailing commas.
class SettingsFile {
 public:
  using Keys = std::vector<std::string>;

  /// Throws if the text is not valid. It may be empty.
  SettingsFile(std::filesystem::path path, std::string text);

  [[nodiscard]] bool has(const Keys& keys) const;

  /// The text with a new table of strings and lists of strings. In TOML and YAML, `keys` are two.
  /// Throws if the file's layout leaves no safe place for it.
  [[nodiscard]] std::string with(const Keys& keys, const nlohmann::ordered_json& table) const;

 private:
  std::filesystem::path path_;
  std::string text_;
};

}  // namespace tpuport::project
