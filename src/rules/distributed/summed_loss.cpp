#include <fmt/format.h>

#include <algorithm>

#include "program/flow.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"
#include "rules/frameworks.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
DDP averages the gradients of its ranks, so a loss that is summed over each rank's batch trains with
the mean of those sums. On several chips, one process takes the batches of all N ranks of a
`DistributedSampler` as one, and the same sum has N times that gradient.

```diff
-loss = F.cross_entropy(scores, y, reduction="sum")
+loss = anydevice.summed(F.cross_entropy(scores, y, reduction="sum"))
```

`summed` keeps the value, and divides its gradient by the number of ranks that the process stands for.
Anywhere else it does nothing. A sum that is then divided, or is scaled by anything but a literal or
a setting, may be a mean, and is not reported.
)md";

bool asks_for_sum(const ast::Call& call) {
  return string_literal(keyword_argument(call, "reduction")) == "sum" ||
         is_literal(keyword_argument(call, "size_average"), ast::Literal::False);
}

/// The calls that give a sum over the batch: of a function of torch's, or of a loss that it made.
std::vector<const ast::Call*> summing_calls(const Program& program) {
  const auto moved = [&](const ast::Expr& criterion) -> const ast::Node* {
    if (const ast::Call* call = method_call_on(criterion))
      return is_one_of(method_name(*call), {"to", "cuda"}) ? call : nullptr;
    const ast::Call* call = call_taking(criterion);
    return call != nullptr && program.callee_name(*call).starts_with("anydevice.to") ? call : nullptr;
  };
  std::vector<const ast::Call*> calls;
  for (const ast::Expr* reference : references_into(program, "torch.nn")) {
    const ast::Call* call = call_of(*reference);
    if (call == nullptr || !asks_for_sum(*call)) continue;
    if (!program.value(*call).may_be(Trait::criterion)) {
      calls.push_back(call);
      continue;
    }
    for (const ast::Expr* use : consumers_of(program, *call, moved).expressions) {
      if (call_of(*use) != nullptr) calls.push_back(call_of(*use));
    }
  }
  return calls;
}

bool is_fixed_weight(const Program& program, const ast::Expr& factor) {
  return is<ast::Constant>(&factor) ||
         (!is<ast::BinOp>(&factor) && program.value(factor).may_be(Trait::config));
}

/// The next expression on the way to `backward`, if it is still a sum over the batch.
const ast::Node* still_summed(const Program& program, const ast::Expr& operand) {
  using ast::BinaryOperator;
  if (const auto* update = as<ast::AugAssign>(operand.parent))
    return update->op == BinaryOperator::Add || update->op == BinaryOperator::Sub ? update : nullptr;
  if (const auto* operation = as<ast::BinOp>(operand.parent)) {
    const ast::Expr& other = operation->left == &operand ? *operation->right : *operation->left;
    const bool keeps = operation->op == BinaryOperator::Add || operation->op == BinaryOperator::Sub ||
                       (operation->op == BinaryOperator::Mult && is_fixed_weight(program, other));
    return keeps ? operation : nullptr;
  }
  const ast::Call* call = call_taking(operand);
  return call != nullptr && method_name(*call) == "scale" ? call : nullptr;
}

bool is_trained_on(const Program& program, const ast::Call& sum) {
  const Destinations uses =
      consumers_of(program, sum, [&](const ast::Expr& operand) { return still_summed(program, operand); });
  const auto is_rescaled = [](const ast::Expr* use) { return is<ast::AugAssign>(use->parent); };
  return std::ranges::none_of(uses.expressions, is_rescaled) &&
         std::ranges::any_of(uses.expressions, [](const ast::Expr* use) {
           const ast::Call* call = method_call_on(*use);
           return call != nullptr && method_name(*call) == "backward";
         });
}

void run(Context& context) {
  const Program& program = context.program();
  const auto samplers = references_to(program, {"torch.utils.data.DistributedSampler",
                                                "torch.utils.data.distributed.DistributedSampler"});
  if (samplers.empty()) return;
  const auto wrappers =
      references_to(program, {"torch.nn.parallel.DistributedDataParallel",
                              "torch.nn.parallel.distributed.DistributedDataParallel",
                              "anydevice.DistributedDataParallel"});
  for (const ast::Call* sum : summing_calls(program)) {
    if (!is_trained_on(program, *sum)) continue;
    const FileSet files = program_around(program, program.file_of(*sum));
    if (!is_any_in(program, samplers, files) || !is_any_in(program, wrappers, files)) continue;
    context.report(*sum,
                   fmt::format("{} sums over the batch, so in place of N ranks it has N times the gradient",
                               context.quote(*sum->func)),
                   "Pass it through `anydevice.summed`.", context.rewrite(*sum).wrap(*sum, "summed"));
  }
}

}  // namespace

Check summed_loss() {
  return {{.code = "DIS008",
           .name = "summed-loss",
           .severity = Severity::silently_wrong,
           .effort = Effort::minutes,
           .summary = "A loss summed over the batch loses DDP's average over the ranks",
           .explanation = kExplanation},
          run};
}

}  // namespace tpuport::rules
