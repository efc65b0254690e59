#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
torch's version raises on XLA. torch_xla's version leaves a block untrained, with no message, when
none of its inputs needs a gradient.

```diff
-x = checkpoint(block, x, use_reentrant=False)
+x = anydevice.checkpoint(block, x, use_reentrant=False)
```

This one trains the block, repeats the same dropout mask, and keeps the compiler from merging the
two forward passes.
)md";

void run(Context& context) {
  context.replace_references({"torch.utils.checkpoint.checkpoint"}, "checkpoint", "raises on XLA");
  context.replace_references({"torch.utils.checkpoint.checkpoint_sequential"},
                             "checkpoint_sequential", "raises on XLA");
}

}  // namespace

Check activation_checkpoint() {
  return {{.code = "EXE004",
           .name = "activation-checkpoint",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "Activation checkpointing needs XLA's own form",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The helper calls torch's own function on every device."},
          run};
}

}  // namespace tpuport::rules
