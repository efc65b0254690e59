#include <algorithm>
#include <optional>

#include "program/flow.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"
#include "rules/collation.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Every new length is a new graph. Padding to a few fixed lengths keeps the number of graphs small.

```diff
-words = pad_sequence(words, batch_first=True, padding_value=PAD)
-tags = pad_sequence(tags, batch_first=True, padding_value=-100)
+words = anydevice.pad_sequence(words, batch_first=True, padding_value=PAD)
+tags = anydevice.pad_sequence(tags, batch_first=True, padding_value=-100)
 mask = words != PAD
```

On XLA the length is rounded up to a multiple of 64. That keeps results only if the padding is
ignored, so the fix is safe when each padded tensor in the function either is filled with the loss's
`ignore_index` or has a mask made from its fill value. Otherwise it needs `--unsafe-fixes`.
)md";

/// A missing fill value is 0.
bool is_same_fill(const Program& program, const ast::Expr* fill, const ast::Expr& other) {
  const auto value = fill != nullptr ? constant_of(program, fill) : 0;
  if (value) return value == constant_of(program, &other);
  return program.file_of(*fill).text(*fill) == program.file_of(other).text(other);
}

bool has_mask(const Program& program, const ast::Call& padding, const ast::Expr* fill) {
  return std::ranges::any_of(consumers_of(program, padding).expressions, [&](const ast::Expr* use) {
    if (const auto* comparison = as<ast::Compare>(use->parent)) {
      return comparison->ops.front() <= ast::CompareOperator::NotEq &&
             is_same_fill(program, fill, *comparison->comparators.front());
    }
    const ast::Call* call = method_call_on(*use);
    return call != nullptr && is_one_of(method_name(*call), {"ne", "eq"}) &&
           call->args.size() == 1 && is_same_fill(program, fill, *call->args.front());
  });
}

bool is_ignored_by_loss(const Program& program, const ast::Call& padding, const ast::Expr* fill) {
  return std::ranges::any_of(
      program.index().named<ast::Keyword>("ignore_index"), [&](auto* keyword) {
        // Ignoring 0 says nothing of the inputs, which are filled with 0 too.
        return program.imports().connected(program.file_of(padding), program.file_of(*keyword)) &&
               constant_of(program, fill).value_or(0) < 0 &&
               is_same_fill(program, fill, *keyword->value);
      });
}

bool is_provably_ignored(const Program& program, const ast::Call& padding) {
  const ast::Expr* fill = argument(padding, 2, "padding_value");
  return is_ignored_label(program, fill) || is_ignored_by_loss(program, padding, fill) ||
         has_mask(program, padding, fill);
}

void run(Context& context) {
  const Program& program = context.program();
  const auto paddings = calls_to(program, {"torch.nn.utils.rnn.pad_sequence"});
  for (const ast::Call* padding : paddings) {
    if (!context.covers(*padding)) continue;
    // The tensors of one batch must keep one length, so they change together or not at all.
    Rewrite fix = context.rewrite(*padding);
    for (const ast::Call* sibling : paddings) {
      if (&program.file_of(*sibling) != &program.file_of(*padding) ||
          function_of(*sibling) != function_of(*padding)) {
        continue;
      }
      fix.rename(*sibling->func, "pad_sequence");
      if (!is_provably_ignored(program, *sibling)) fix.unsafe();
    }
    context.report(
        *padding, "this pads to another length in each batch",
        "Pad every tensor of the batch to `anydevice.bucket(longest)`, and mask the padding.", fix);
  }
}

}  // namespace

Check padded_to_longest() {
  return {{.code = "SHP004",
           .name = "padded-to-longest",
           .severity = Severity::slow,
           .effort = Effort::hours,
           .summary = "Each batch is padded to its own longest sequence",
           .explanation = kExplanation},
          run,
          Reach::any_placement};
}

}  // namespace tpuport::rules
