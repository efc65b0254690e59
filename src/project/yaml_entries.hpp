#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "python/range.hpp"

namespace tpuport::project {

/// A scalar value in a YAML file.
struct YamlEntry {
  /// The keys that lead to it. The items of a list share the list's.
  std::vector<std::string> path;
  std::string value;
  /// Where it is written, without its quotes.
  python::Range range;
  /// Whether `range` holds just `value`, as it does unless that has escapes, a tag or line breaks.
  bool is_verbatim = false;
};

/// In order, without following aliases. Of a malformed file, those before the fault.
std::vector<YamlEntry> yaml_entries(std::string_view text);

}  // namespace tpuport::project
