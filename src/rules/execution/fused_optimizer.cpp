#include <fmt/format.h>

#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
`fused=True` selects a CUDA kernel. XLA fuses the plain update by itself.

```diff
-optimizer = torch.optim.AdamW(groups, lr=lr, fused=True)
+optimizer = torch.optim.AdamW(groups, lr=lr, fused=not anydevice.on_xla())
```
)md";

void run(Context& context) {
  const Program& program = context.program();
  for (const auto* keyword : program.index().named<ast::Keyword>("fused")) {
    const auto* call = as<ast::Call>(keyword->parent);
    if (call == nullptr || !is_literal(keyword->value, ast::Literal::True) ||
        !is_in_package(program.callee_name(*call), "torch.optim")) {
      continue;
    }
    Rewrite fix = context.rewrite(*keyword);
    context.report(*keyword, "`fused=True` raises on XLA", "Pass `fused=not anydevice.on_xla()`.",
                   fix.replace(*keyword->value, fmt::format("not {}()", fix.name("on_xla"))));
  }
}

}  // namespace

Check fused_optimizer() {
  return {{.code = "EXE001",
           .name = "fused-optimizer",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "A fused optimizer refuses XLA tensors",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason =
               "Off XLA the option stays on. On XLA the plain update computes the same formula."},
          run};
}

}  // namespace tpuport::rules
