#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "project/file_kind.hpp"

namespace tpuport::audit {

struct Setting {
  /// As written, without dashes in front or the groups that hold it.
  std::string key;
  /// "true" for a flag that has none.
  std::string value;
  std::uint32_t line = 0;

  /// The key in lower case, with underscores.
  [[nodiscard]] std::string name() const;
};

/// The keys of a YAML file, or the flags and Hydra overrides of a script's or Dockerfile's
/// commands.
std::vector<Setting> settings_in(std::string_view text, project::FileKind kind);

}  // namespace tpuport::audit
