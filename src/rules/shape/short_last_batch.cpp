#include <algorithm>

#include "program/flow.hpp"
#include "program/loops.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Unless the batch size divides the data, the last batch of an epoch has another shape, and the whole
step is compiled once more. That cost is paid once, so it matters only for a large model.

```diff
-loader = DataLoader(train_set, batch_size=64, shuffle=True)
+loader = DataLoader(train_set, batch_size=64, shuffle=True, drop_last=True)
```

The fix is offered only for a shuffled loader that feeds a training loop and no evaluation.
)md";

bool may_end_short(const ast::Call& loader) {
  const ast::Expr* size = argument(loader, 1, "batch_size");
  return size != nullptr && integer_literal(size) != 1 && !is_literal(size, ast::Literal::None) &&
         keyword_argument(loader, "drop_last") == nullptr &&
         std::ranges::none_of(loader.keywords, [](auto* keyword) { return keyword->name.empty(); });
}

bool only_feeds_training(const Program& program, const ast::Call& loader) {
  const Destinations uses = consumers_of(program, loader, [&](const ast::Expr& items) {
    const ast::Call* call = call_taking(items);
    const std::string_view name = call != nullptr ? program.callee_name(*call) : "";
    return name == "builtins.enumerate" || first_name(name) == "tqdm" ? call : nullptr;
  });
  bool trains = false;
  for (const ast::Expr* use : uses.expressions) {
    const auto* loop = as<ast::For>(use->parent);
    if (loop == nullptr) continue;
    const StepLoop* step = program.loops().as_step_loop(*loop);
    // A loop that goes backward only sometimes may be shared with evaluation.
    const auto always_learns = [&](const ast::Stmt* statement) {
      return !is<ast::If>(statement) &&
             has(program.loops().effects().of(*statement), Effect::backward);
    };
    if (step == nullptr || std::ranges::none_of(loop->body, always_learns)) return false;
    trains = true;
  }
  return trains && !uses.escapes;
}

void run(Context& context) {
  const Program& program = context.program();
  for (const ast::Call* loader : calls_to(
           program, {"torch.utils.data.DataLoader", "torch.utils.data.dataloader.DataLoader"})) {
    if (may_end_short(*loader) && is_literal(argument(*loader, 2, "shuffle"), ast::Literal::True) &&
        only_feeds_training(program, *loader)) {
      context.report(*loader->func, "a short last batch would compile the training step again",
                     "Pass `drop_last=True`, if each epoch may leave a few samples out.",
                     context.rewrite(*loader).add_keyword(*loader, "drop_last=True"));
    }
  }
}

}  // namespace

Check short_last_batch() {
  return {{.code = "SHP009",
           .name = "short-last-batch",
           .severity = Severity::advice,
           .effort = Effort::minutes,
           .summary = "A training loader's short last batch is compiled separately",
           .explanation = kExplanation,
           .fixes = Fixes::unsafe,
           .fix_reason = "Each epoch then leaves some samples out."},
          run};
}

}  // namespace tpuport::rules
