#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
torch's `GradScaler` reads the device in each step, to learn whether a gradient is infinite or NaN
and the update must be skipped. On XLA that cuts every step into two executions.

```diff
-scaler = torch.cuda.amp.GradScaler()
+scaler = anydevice.cuda_grad_scaler()
```

On XLA this scaler skips such an update inside the step's graph. Its scale and its saved state are
those of torch's own.
)md";

void run(Context& context) {
  constexpr std::string_view kCause = "would check the gradients on the host at each step";
  context.replace_references({"torch.cuda.amp.GradScaler", "torch.cuda.amp.grad_scaler.GradScaler"},
                             "cuda_grad_scaler", kCause);
  context.replace_references(
      {"torch.amp.GradScaler", "torch.GradScaler", "torch.amp.grad_scaler.GradScaler"},
      "GradScaler", kCause);
}

}  // namespace

Check loss_scaling() {
  return {{.code = "PRE002",
           .name = "loss-scaling",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "A loss scaler reads the device in mid-step",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "Off XLA the helper makes torch's own scaler. On XLA it scales, skips and "
                         "saves as that one does."},
          run};
}

}  // namespace tpuport::rules
