#include <fmt/format.h>

#include <algorithm>

#include "program/loops.hpp"
#include "program/reads.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Hand-written clipping reads a norm on the host, often once for each parameter. Scaling by 1 gives
the same result as not scaling, so the choice can stay on the device.

```diff
-if coefficient < 1:
-    p.grad.mul_(coefficient)
+p.grad.mul_(anydevice.where(coefficient < 1, coefficient, 1))
```

Off XLA `where` is an ordinary conditional expression. `port` leaves this change to you, since the
body then runs in every step: it must, for example, skip weights that have no gradient.
)md";

/// `x.grad.mul_(f)`, `x.data /= f` and the like, perhaps in a loop over several `x`.
bool only_scales(const File& file, ast::Block block) {
  if (block.size() != 1) return false;
  if (const auto* loop = as<ast::For>(block.front())) return only_scales(file, loop->body);
  const auto is_untracked = [&](const ast::Expr& tensor) {
    return std::ranges::any_of(file.all<ast::Attribute>(tensor), [](const ast::Attribute* access) {
      return is_one_of(access->attr, {"grad", "data"});
    });
  };
  if (const auto* update = as<ast::AugAssign>(block.front())) {
    return (update->op == ast::BinaryOperator::Mult || update->op == ast::BinaryOperator::Div) &&
           is_untracked(*update->target);
  }
  const auto* statement = as<ast::ExprStmt>(block.front());
  const auto* call = statement != nullptr ? as<ast::Call>(statement->value) : nullptr;
  return call != nullptr && is_one_of(method_name(*call), {"mul_", "div_"}) &&
         is_untracked(*call->func);
}

void run(Context& context) {
  const Program& program = context.program();
  for (const HotRead& hot : program.loops().reads()) {
    const ast::Expr& test = *hot.read.expression;
    const auto* branch = as<ast::If>(test.parent);
    if (branch == nullptr || !is<ast::Compare>(&test) || !branch->orelse.empty() ||
        !only_scales(program.file_of(test), branch->body)) {
      continue;
    }
    context.report(
        *branch, fmt::format("{} reads the device to decide whether to scale", context.quote(test)),
        "Scale by `anydevice.where(test, factor, 1)`.");
  }
}

}  // namespace

Check branch_on_scale() {
  return {{.code = "STP006",
           .name = "branch-on-scale",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "A branch on a tensor decides whether to scale",
           .explanation = kExplanation},
          run};
}

}  // namespace tpuport::rules
