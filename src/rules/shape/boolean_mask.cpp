#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "program/flow.hpp"
#include "program/loops.hpp"
#include "rules/check.hpp"
#include "rules/hot_nodes.hpp"
#include "rules/tensor_parts.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
`x[mask]` sends the mask to the host to count it, and each new count compiles a new graph. So does an
index that `numpy.where` found.

```diff
-loss = (pred[valid] - depth[valid]).pow(2).mean()
+loss = (anydevice.select(pred, valid) - anydevice.select(depth, valid)).pow(2).mean()
-logits[logits < threshold] = -math.inf
+anydevice.assign(logits, logits < threshold, -math.inf)
```

On XLA a selection keeps every row and a flag for each, and the reduction leaves the unselected ones
out. The inputs are masked, not the result, so a NaN in a masked target does no harm. The fix is
made when the selection only goes through elementwise arithmetic into a sum, a mean or a standard
loss, or is assigned under the same mask. Otherwise, keep the full shape and weigh by the mask.
)md";

/// The `y[mask]` of `x[mask] = y[mask]`, if `statement` is that.
const ast::Subscript* copied_selection(const ast::Node* statement) {
  const auto* assignment = as<ast::Assign>(statement);
  if (assignment == nullptr || assignment->targets.size() != 1) return nullptr;
  const auto* target = as<ast::Subscript>(assignment->targets.front());
  const auto* source = as<ast::Subscript>(assignment->value);
  if (target == nullptr || source == nullptr) return nullptr;
  const auto* mask = as<ast::Name>(target->slice);
  const auto* other = as<ast::Name>(source->slice);
  const bool is_same_mask = mask != nullptr && other != nullptr && mask->id == other->id;
  return is_same_mask && !source->value->parenthesized ? source : nullptr;
}

/// Whether the index is where NumPy has just found a mask true. One from before the loop is fixed.
bool is_found_by_numpy(const Program& program, const ast::Expr& index) {
  const auto* call =
      as<ast::Call>(is<ast::Name>(&index) ? sole_definition(program, index) : &index);
  return call != nullptr && call->args.size() == 1 &&
         is_one_of(program.callee_name(*call), {"numpy.where", "numpy.nonzero"}) &&
         loop_of(*call) == loop_of(index) && function_of(*call) == function_of(index);
}

std::optional<Rewrite> fix_for(const Context& context, const ast::Subscript& access) {
  const Program& program = context.program();
  Rewrite fix = context.rewrite(access);
  if (access.context == ast::Context::Load) {
    if (!is_only_reduced(program, access)) return std::nullopt;
    return fix.operands_to_function(access, {access.value, access.slice}, "select");
  }
  if (is_found_by_numpy(program, *access.slice)) return std::nullopt;
  const auto* assignment = as<ast::Assign>(access.parent);
  if (const ast::Subscript* source = copied_selection(assignment)) {
    fix.operands_to_function(*assignment, {access.value, access.slice, source}, "assign");
    return fix.replace(*source, fmt::format("{}({}, {})", fix.name("select"),
                                            fix.text(*source->value), fix.text(*source->slice)));
  }
  if (assignment == nullptr || assignment->targets.size() != 1 ||
      !program.value(*assignment->value).is_only(Trait::number | Trait::config)) {
    return std::nullopt;
  }
  return fix.operands_to_function(*assignment, {access.value, access.slice, assignment->value},
                                  "assign");
}

bool is_masked(const Program& program, const ast::Subscript& access) {
  return !is<ast::Slice>(access.slice) && !is<ast::Constant>(access.slice) &&
         !is<ast::Tuple>(access.slice) &&
         (program.value(*access.slice).may_be(Trait::mask) ||
          is_found_by_numpy(program, *access.slice));
}

bool is_on_device(const Program& program, const ast::Subscript& access) {
  return program.value(*access.slice).may_be(Trait::device_tensor) ||
         program.value(*access.value).may_be(Trait::device_tensor);
}

/// The source of `x[mask] = y[mask]` is reported with its target.
bool is_covered_by_target(const Program& program, const ast::Subscript& access) {
  return copied_selection(access.parent) == &access &&
         is_on_device(program,
                      *as<ast::Subscript>(as<ast::Assign>(access.parent)->targets.front()));
}

/// The selections that go into one reduction with a selection by another mask, as in
/// `(x[a] - x[b]).mean()`. Their rows pair up by count, not by place.
std::set<const ast::Subscript*> paired_by_count(
    const Program& program, const std::vector<const ast::Subscript*>& accesses) {
  std::map<const ast::Call*, std::vector<const ast::Subscript*>> by_reduction;
  for (const ast::Subscript* access : accesses) {
    if (access->context != ast::Context::Load) continue;
    for (const ast::Call* reduction : reductions_of(program, *access)) {
      by_reduction[reduction].push_back(access);
    }
  }
  const auto mask_of = [&](const ast::Subscript* access) {
    return program.file_of(*access).text(*access->slice);
  };
  std::set<const ast::Subscript*> paired;
  for (const auto& [reduction, parts] : by_reduction) {
    if (std::ranges::count(parts, mask_of(parts.front()), mask_of) < std::ssize(parts)) {
      paired.insert(parts.begin(), parts.end());
    }
  }
  return paired;
}

void check_access(Context& context, const ast::Subscript& access, bool may_fix) {
  const Program& program = context.program();
  if (!program.loops().heat(access) || !is_on_device(program, access) ||
      is_covered_by_target(program, access)) {
    return;
  }
  context.report(access, fmt::format("the size of {} depends on the data", context.quote(access)),
                 "Keep the full shape: `torch.where(mask, x, 0).sum() / mask.sum()` for a mean, "
                 "`masked_fill` for an assignment.",
                 may_fix ? fix_for(context, access) : std::nullopt);
}

void run(Context& context) {
  const auto accesses = hot_nodes<ast::Subscript>(context.program(), is_masked);
  const auto paired = paired_by_count(context.program(), accesses);
  for (const auto* access : accesses) check_access(context, *access, !paired.contains(access));
}

}  // namespace

Check boolean_mask() {
  return {{.code = "SHP003",
           .name = "boolean-mask",
           .severity = Severity::slow,
           .effort = Effort::hours,
           .summary = "Indexing with a boolean mask gives a shape that depends on the data",
           .explanation = kExplanation},
          run};
}

}  // namespace tpuport::rules
