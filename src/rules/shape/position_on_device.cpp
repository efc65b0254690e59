#include <fmt/format.h>

#include <algorithm>

#include "program/loops.hpp"
#include "rules/check.hpp"
#include "rules/hot_nodes.hpp"
#include "rules/mutation.hpp"
#include "rules/operations.hpp"
#include "rules/tensor_parts.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
To use one element of a tensor as an index or a slice's bound, torch reads it. In a loop over the
rows of a batch, each row then runs a graph of its own, and each new value compiles one.

```diff
 for i in range(len(x)):
-    mask[i, lengths[i]:] = 0
-    best[i] = scores[i, choice[i]]
+    anydevice.sliced(mask)[i, lengths[i]:] = 0
+    best[i] = anydevice.sliced(scores)[i, choice[i]]
```

On XLA the position stays on the device, so one that is out of range raises no error there. A slice
that is read, or is given a tensor, has a size that depends on the data, and is only reported.
)md";

/// The variables by which `table[i][j]` picks from a tensor on the device; none for anything else.
std::vector<std::string_view> counters_of(const Program& program, const ast::Expr* position) {
  std::vector<std::string_view> counters;
  const ast::Expr* table = position;
  while (const auto* element = as<ast::Subscript>(table)) {
    const auto* counter = as<ast::Name>(element->slice);
    if (counter == nullptr || !program.value(*counter).is_only(Trait::number)) break;
    counters.push_back(counter->id);
    table = element->value;
  }
  const auto is_tensor = [&](const ast::Expr& operand) {
    const Value value = program.value(operand);
    return may_be_on_device(program, operand) && !value.may_be(Trait::number | Trait::array) &&
           !value.may_be(Referent::Tag::container);
  };
  if (!counters.empty() && !(is_tensor(*table) && is_tensor(*position))) counters.clear();
  return counters;
}

ast::Nodes<ast::Expr> parts_of(const ast::Subscript& access) {
  const auto* tuple = as<ast::Tuple>(access.slice);
  return tuple != nullptr ? tuple->elements : ast::Nodes<ast::Expr>(&access.slice, 1);
}

bool has_bound_on_device(const Program& program, const ast::Subscript& access) {
  return std::ranges::any_of(parts_of(access), [&](const ast::Expr* part) {
    const auto* slice = as<ast::Slice>(part);
    return slice != nullptr && !(counters_of(program, slice->lower).empty() &&
                                 counters_of(program, slice->upper).empty());
  });
}

/// `x[i, choice[i]]`. Without the row's own `i`, the index is as likely a whole tensor of them.
bool has_index_on_device(const Program& program, const ast::Subscript& access) {
  const auto parts = parts_of(access);
  return parts.size() > 1 && std::ranges::any_of(parts, [&](const ast::Expr* part) {
           return std::ranges::any_of(counters_of(program, part), [&](std::string_view counter) {
             return std::ranges::any_of(parts, [&](const ast::Expr* row) {
               return is<ast::Name>(row) && as<ast::Name>(row)->id == counter;
             });
           });
         });
}

bool reads_its_position(const Program& program, const ast::Subscript& access) {
  return loop_of(access) != nullptr &&
         (has_bound_on_device(program, access) || has_index_on_device(program, access)) &&
         may_be_on_device(program, *access.value) && !is_sliced(program, access);
}

bool is_assigned_through_sliced(const Program& program, const ast::Name& tensor) {
  const ast::Call* call = call_taking(tensor);
  const auto* part = call != nullptr ? as<ast::Subscript>(call->parent) : nullptr;
  return part != nullptr && part->context == ast::Context::Store && is_sliced(program, *part);
}

/// A view that is kept would show a later write to its tensor, and a copy would not.
bool outlives_a_write(const Program& program, const ast::Subscript& view) {
  const auto* assignment = as<ast::Assign>(view.parent);
  const ast::Call* call = call_taking(view);
  const bool is_kept = assignment != nullptr
                           ? !is<ast::Subscript>(assignment->targets.front())
                           : as_sequence(view.parent) != nullptr ||
                                 (call != nullptr && method_name(*call) == "append");
  if (!is_kept) return false;
  const auto* tensor = as<ast::Name>(view.value);
  return tensor == nullptr ||
         std::ranges::any_of(program.file_of(view).all<ast::Name>(), [&](const ast::Name* use) {
           return use->id == tensor->id && use != tensor &&
                  (use->index > tensor->index || is_within(*use, *loop_of(view))) &&
                  function_of(*use) == function_of(view) &&
                  (may_change(program, *use) || is_assigned_through_sliced(program, *use));
         });
}

bool can_stay_on_device(const Program& program, const ast::Subscript& access) {
  const auto* assignment = as<ast::Assign>(access.parent);
  const bool is_assigned = assignment != nullptr && assignment->value != &access;
  if (!has_bound_on_device(program, access))
    return is_assigned ||
           !(is_written_through(program, access) || outlives_a_write(program, access));
  return is_assigned && program.value(*assignment->value).is_only(Trait::number | Trait::config);
}

void run(Context& context) {
  const Program& program = context.program();
  for (const auto* access : hot_nodes<ast::Subscript>(program, reads_its_position)) {
    if (!program.loops().heat(*access)) continue;
    std::string message =
        fmt::format("{} reads its position from the device", context.quote(*access));
    if (can_stay_on_device(program, *access)) {
      context.report(*access, std::move(message), "Use `anydevice.sliced(x)[...]`.",
                     context.rewrite(*access).wrap(*access->value, "sliced"));
    } else {
      context.report(*access, std::move(message),
                     "Do all rows at once, with `gather` or a mask such as "
                     "`torch.arange(n) < lengths[:, None]`.");
    }
  }
}

}  // namespace

Check position_on_device() {
  return {{.code = "SHP010",
           .name = "position-on-device",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "An element of a tensor is read to serve as an index or a bound",
           .explanation = kExplanation},
          run};
}

}  // namespace tpuport::rules
