#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "finding/rule.hpp"
#include "python/range.hpp"

namespace tpuport::finding {

/// Replaces a range of the finding's file; an empty range inserts.
struct Edit {
  python::Range range;
  std::string text;

  bool operator==(const Edit&) const = default;
};

/// An unsafe fix may change the program's results.
enum class Safety : std::uint8_t { safe, unsafe };

/// Edits that are applied together or not at all.
struct Fix {
  std::vector<Edit> edits;
  Safety safety = Safety::safe;
};

/// The fix with the safety that its rule states. Throws if the rule's statement does not allow it.
std::optional<Fix> as_stated_by(const Rule& rule, std::optional<Fix> fix);

struct Location {
  /// Relative to the working directory, with forward slashes.
  std::string path;
  /// Lines and columns count from 1; 0 means that it is not known.
  std::uint32_t line = 0;
  std::uint32_t column = 0;
  /// One past the last character to underline on `line`.
  std::uint32_t end_column = 0;
  /// The text of `line`, for a code frame; empty where it must not be shown.
  std::string line_text;
  /// In a notebook, the cell within which `line` counts.
  std::uint32_t cell = 0;
};

/// Generated lines can be so long that a copy for each finding would fill the memory.
inline std::string text_to_keep(std::string_view line) {
  constexpr std::size_t kLongestLine = 10'000;
  return line.size() > kLongestLine ? std::string() : std::string(line);
}

struct Finding {
  const Rule* rule = nullptr;
  Location location;
  /// The cause.
  std::string message;
  /// What to do about it.
  std::string help;
  std::optional<Fix> fix;
  /// For code in a hot loop: the loop, then the calls that lead here.
  std::vector<Location> trail;
};

}  // namespace tpuport::finding
