#include <fmt/format.h>

#include "program/flow.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Since Flax 0.11, `nnx.Optimizer` needs `wrt`, does not hold its model, and takes that in `update`.
Both earlier calls raise, and a TPU needs a recent JAX, which brings a recent Flax.

```diff
-optimizer = nnx.Optimizer(model, optax.adam(1e-3))
+optimizer = anydevice.nnx_optimizer(model, optax.adam(1e-3))
 optimizer.update(grads)
```

That gives the earlier class in any release, so the script still runs where it did. To move to the
new one by hand, pass `wrt=nnx.Param` and call `optimizer.update(model, grads)`.
)md";

/// How the script calls `update`.
struct Updates {
  bool has_old = false;
  bool has_new = false;
};

Updates updates_of(const Program& program, const ast::Call& optimizer) {
  Updates updates;
  for (const ast::Expr* use : consumers_of(program, optimizer).expressions) {
    const ast::Call* call = method_call_on(*use);
    if (call == nullptr || method_name(*call) != "update") continue;
    (call->args.size() < 2 ? updates.has_old : updates.has_new) = true;
  }
  return updates;
}

void run(Context& context) {
  const Program& program = context.program();
  for (const ast::Call* call : calls_to(program, {"flax.nnx.Optimizer"})) {
    const Updates updates = updates_of(program, *call);
    if (keyword_argument(*call, "wrt") != nullptr && !updates.has_old) continue;
    Rewrite fix = context.rewrite(*call);
    const auto* spelling = as<ast::Attribute>(call->func);
    if (!updates.has_new) {
      context.report(*call, "this is `nnx.Optimizer` as it was before Flax 0.11, and now raises",
                     "Use `anydevice.nnx_optimizer`.", fix.rename(*call->func, "nnx_optimizer"));
    } else if (updates.has_old || spelling == nullptr) {
      context.report(*call, "since Flax 0.11 this needs `wrt`, and each `update` needs the model",
                     "Pass `wrt=nnx.Param`, and call `update(model, grads)`.");
    } else {
      context.report(
          *call, "since Flax 0.11 this needs `wrt`", "Pass `wrt=nnx.Param`.",
          fix.add_keyword(*call, fmt::format("wrt={}.Param", fix.text(*spelling->value))));
    }
  }
}

}  // namespace

Check old_flax_optimizer() {
  return {{.code = "JAX009",
           .name = "old-flax-optimizer",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "`nnx.Optimizer` is used as it was before Flax 0.11",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The helper gives the earlier behaviour in every release of Flax."},
          run,
          Reach::every_file};
}

}  // namespace tpuport::rules
