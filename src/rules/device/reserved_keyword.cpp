#include <optional>

#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Old PyTorch spelled `non_blocking` as `async`. No Python that runs torch_xla can read such a file.

```diff
-x = x.cuda(async=True)
+x = x.cuda(non_blocking=True)
```
)md";

void run(Context& context) {
  for (const auto* keyword : context.program().index().named<ast::Keyword>("async")) {
    constexpr std::uint32_t kLength = std::string_view("async").size();
    const auto* call = as<ast::Call>(keyword->parent);
    std::optional<Rewrite> fix;
    if (call != nullptr &&
        is_one_of(method_name(*call), {"cuda", "to", "to_device", "copy_", "type"})) {
      fix = context.rewrite(*keyword).replace(
          {keyword->range.begin, keyword->range.begin + kLength}, "non_blocking");
    }
    context.report(*keyword, "`async` is a keyword since Python 3.7",
                   "Rename it; torch's is `non_blocking`.", fix);
  }
}

}  // namespace

Check reserved_keyword() {
  return {{.code = "DEV009",
           .name = "reserved-keyword",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "`async` is used as a name, which only Python 3.6 allows",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The two keywords meant the same, and the file did not parse before."},
          run};
}

}  // namespace tpuport::rules
