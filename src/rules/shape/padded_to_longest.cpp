#include "program/references.hpp"
#include "rules/check.hpp"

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

On XLA the length is rounded up to a multiple of 64. Check that a mask or the loss's `ignore_index`
hides the padding of each tensor.
)md";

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
    }
    context.report(
        *padding, "this pads to another length in each batch",
        "Pad every tensor of the batch to `anydevice.bucket(longest)`, and mask the padding.", fix);
  }
}

}  // namespace

Check padded_to_longest() {
  return {
      {.code = "SHP004",
       .name = "padded-to-longest",
       .severity = Severity::slow,
       .effort = Effort::hours,
       .summary = "Each batch is padded to its own longest sequence",
       .explanation = kExplanation,
       .fixes = Fixes::unsafe,
       .fix_reason = "More padding changes the result of any code that does not ignore it, such as "
                     "a mean over positions. The source cannot show that all code does.",
       .is_provable = true},
      run,
      Reach::any_placement};
}

}  // namespace tpuport::rules
