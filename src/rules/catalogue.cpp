#include "rules/catalogue.hpp"

#include <algorithm>
#include <tuple>

namespace tpuport::rules {

// The build writes rule_list.inc: one TPUPORT_RULE(name) for each file in a family's folder.
#define TPUPORT_RULE(name) Check name();
#include "rule_list.inc"
#undef TPUPORT_RULE

const std::vector<Check>& catalogue() {
  static const std::vector<Check> checks = [] {
    std::vector<Check> all;
#define TPUPORT_RULE(name) all.push_back(name());
#include "rule_list.inc"
#undef TPUPORT_RULE
    std::ranges::sort(all, {}, [](const Check& check) { return check.rule.code; });
    return all;
  }();
  return checks;
}

std::vector<Diagnostic> run_checks(const Program& program, const Selection& selected) {
  std::vector<Diagnostic> diagnostics;
  for (const Check& check : catalogue()) {
    Context context(program, check.rule, check.reach, diagnostics);
    if (check.run != nullptr && selected(check.rule)) check.run(context);
  }
  const auto key = [](const Diagnostic& diagnostic) {
    const finding::Location& at = diagnostic.finding.location;
    return std::tie(at.path, at.cell, at.line, at.column, at.end_column,
                    diagnostic.finding.rule->code, diagnostic.finding.message);
  };
  std::ranges::stable_sort(diagnostics, {}, key);
  diagnostics.erase(std::ranges::unique(diagnostics, {}, key).begin(), diagnostics.end());
  return diagnostics;
}

}  // namespace tpuport::rules
