#include "rules/text_check.hpp"

#include <algorithm>

namespace tpuport::rules {

void TextContext::report(ast::Range range, std::string message, std::string help,
                         std::optional<finding::Fix> fix) {
  findings_.push_back(
      {.rule = &rule_,
       .location = file_.locate(range),
       .message = std::move(message),
       .help = std::move(help),
       .fix = file_.is_editable() ? as_stated_by(rule_, std::move(fix)) : std::nullopt});
}

std::vector<finding::Finding> run_text_checks(const Program& program, const TextFile& file,
                                              const Selection& selected) {
  std::vector<finding::Finding> findings;
  for (const Check& check : catalogue()) {
    if (check.run_on_text == nullptr || !selected(check.rule)) continue;
    TextContext context(program, file, check.rule, findings);
    check.run_on_text(context);
  }
  std::ranges::stable_sort(findings, {}, [](const finding::Finding& found) {
    return std::pair(found.location.line, found.location.column);
  });
  return findings;
}

}  // namespace tpuport::rules
