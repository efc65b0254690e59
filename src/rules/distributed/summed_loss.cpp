#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <unordered_set>

#include "program/flow.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"
#include "rules/frameworks.hpp"
#include "rules/tensor_parts.hpp"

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
a setting, may be a mean, and is not reported. Beside a term that is not known to be a sum or a mean,
it is reported and not changed.
)md";

constexpr std::size_t kMostAssignments = 50;

bool adds(ast::BinaryOperator op) {
  return op == ast::BinaryOperator::Add || op == ast::BinaryOperator::Sub;
}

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
    return call != nullptr && program.callee_name(*call).starts_with("anydevice.to") ? call
                                                                                     : nullptr;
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
    return adds(update->op) ? update : nullptr;
  if (const auto* operation = as<ast::BinOp>(operand.parent)) {
    const ast::Expr& other = operation->left == &operand ? *operation->right : *operation->left;
    const bool keeps = adds(operation->op) ||
                       (operation->op == BinaryOperator::Mult && is_fixed_weight(program, other));
    return keeps ? operation : nullptr;
  }
  const ast::Call* call = call_taking(operand);
  return call != nullptr && method_name(*call) == "scale" ? call : nullptr;
}

/// The losses on which `backward` is called, and of which the sum is a term.
std::vector<const ast::Expr*> losses_trained_on(const Program& program, const ast::Call& sum) {
  const auto follow = [&](const ast::Expr& operand) { return still_summed(program, operand); };
  std::vector<const ast::Expr*> losses;
  for (const ast::Expr* use : consumers_of(program, sum, follow).expressions) {
    if (is<ast::AugAssign>(use->parent)) return {};
    const ast::Call* call = method_call_on(*use);
    if (call != nullptr && method_name(*call) == "backward") losses.push_back(use);
  }
  return losses;
}

/// The gradients of several `backward` calls in one loop add up, as terms of one loss would.
std::vector<const ast::Expr*> with_others_of_the_step(const Program& program,
                                                      std::vector<const ast::Expr*> losses) {
  if (const ast::Stmt* loop = loop_of(*losses.front())) {
    for (const auto* other : program.file_of(*loop).named<ast::Attribute>(*loop, "backward")) {
      losses.push_back(other->value);
    }
  }
  return losses;
}

/// Whether each term of a loss is a mean or one of `sums`. Dividing only some of its sums would
/// change what it trains for.
class KnownTerms {
 public:
  KnownTerms(const Program& program, std::span<const ast::Call* const> sums)
      : program_(program), sums_(sums) {}

  bool make_up(const ast::Expr& loss) {
    using ast::BinaryOperator;
    if (const auto* name = as<ast::Name>(&loss)) return make_up_each_value(*name);
    if (const auto* call = as<ast::Call>(&loss)) return is_known(*call);
    const auto* operation = as<ast::BinOp>(&loss);
    if (operation == nullptr) return is<ast::Constant>(&loss);
    const ast::Expr& left = *operation->left;
    const ast::Expr& right = *operation->right;
    if (adds(operation->op)) return make_up(left) && make_up(right);
    return operation->op == BinaryOperator::Mult &&
           (is_fixed_weight(program_, left) ? make_up(right)
                                            : is_fixed_weight(program_, right) && make_up(left));
  }

 private:
  bool is_known(const ast::Call& call) {
    const std::string_view callee = program_.callee_name(call);
    if (method_name(call) == "scale" && call.args.size() == 1) return make_up(*call.args.front());
    return std::ranges::count(sums_, &call) > 0 || callee == "anydevice.summed" ||
           (method_name(call) == "mean" && !holds_a_sum(call)) ||
           (is_standard_loss(callee) && call.args.size() == 2 && call.keywords.empty());
  }

  [[nodiscard]] bool holds_a_sum(const ast::Call& mean) const {
    return !program_.file_of(mean).named<ast::Attribute>(mean, "sum").empty();
  }

  bool make_up_each_value(const ast::Name& name) {
    const auto sites = program_.file_of(name).scopes().reaching(name);
    return !sites.empty() && std::ranges::all_of(sites, [this](const ast::Node* site) {
      if (!seen_.insert(site).second) return true;
      if (seen_.size() > kMostAssignments) return false;
      if (const ast::Expr* value = assigned_value(*site)) return make_up(*value);
      const auto* update = as<ast::AugAssign>(site->parent);
      return update != nullptr && adds(update->op) && make_up(*update->value) &&
             make_up(*update->target);
    });
  }

  const Program& program_;
  std::span<const ast::Call* const> sums_;
  std::unordered_set<const ast::Node*> seen_;
};

void run(Context& context) {
  const Program& program = context.program();
  const auto samplers = references_to(program, {"torch.utils.data.DistributedSampler",
                                                "torch.utils.data.distributed.DistributedSampler"});
  if (samplers.empty()) return;
  const auto wrappers =
      references_to(program, {"torch.nn.parallel.DistributedDataParallel",
                              "torch.nn.parallel.distributed.DistributedDataParallel",
                              "anydevice.DistributedDataParallel"});
  std::vector<const ast::Call*> sums = summing_calls(program);
  std::erase_if(sums, [&](auto* sum) { return losses_trained_on(program, *sum).empty(); });
  for (const ast::Call* sum : sums) {
    const auto losses = with_others_of_the_step(program, losses_trained_on(program, *sum));
    const FileSet files = program_around(program, program.file_of(*sum));
    if (!is_any_in(program, samplers, files) || !is_any_in(program, wrappers, files)) continue;
    std::string message =
        fmt::format("{} sums over the batch, so in place of N ranks it has N times the gradient",
                    context.quote(*sum->func));
    if (std::ranges::all_of(losses,
                            [&](auto* loss) { return KnownTerms(program, sums).make_up(*loss); })) {
      context.report(*sum, std::move(message), "Pass it through `anydevice.summed`.",
                     context.rewrite(*sum).wrap(*sum, "summed"));
    } else {
      context.report(*sum, std::move(message),
                     "Pass each term of the loss that is a sum over the batch through "
                     "`anydevice.summed`.");
    }
  }
}

}  // namespace

Check summed_loss() {
  return {{.code = "DIS008",
           .name = "summed-loss",
           .severity = Severity::silently_wrong,
           .effort = Effort::minutes,
           .summary = "A loss summed over the batch loses DDP's average over the ranks",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The helper keeps the value, and does nothing unless one process stands "
                         "for several ranks."},
          run};
}

}  // namespace tpuport::rules
