#pragma once

#include <cstdint>
#include <string_view>

namespace tpuport::finding {

/// What a fault does to a run on a TPU, worst first.
enum class Severity : std::uint8_t { breaks, silently_wrong, slow, advice };

/// What mending one finding by hand takes.
enum class Effort : std::uint8_t { minutes, hours, rewrite };

/// The safety of a rule's fixes. A safe fix gives exactly the original's results, or raises.
enum class Fixes : std::uint8_t {
  none,
  safe,
  unsafe,
  /// Safe, except for those that the rule marks.
  mixed,
};

struct Rule {
  /// Three letters for the family and three digits, such as "DEV001".
  std::string_view code;
  /// In kebab case.
  std::string_view name;
  Severity severity = Severity::advice;
  Effort effort = Effort::minutes;
  /// One line.
  std::string_view summary;
  /// The rule's manual, in Markdown: why it matters, and the code before and after.
  std::string_view explanation;
  Fixes fixes = Fixes::none;
  /// Why the fixes are safe or unsafe, in Markdown.
  std::string_view fix_reason;
  /// Whether a wrong unsafe fix would show in every step, so that `port --verify` may try it.
  bool is_provable = false;
};

}  // namespace tpuport::finding
