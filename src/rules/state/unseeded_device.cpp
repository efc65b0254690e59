#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
XLA has a generator of its own. Without a seed, dropout and noise on the device are the same in
runs that were meant to differ.

```diff
-torch.manual_seed(args.seed)
+anydevice.manual_seed(args.seed)
```
)md";

void run(Context& context) {
  context.replace_references({"torch.manual_seed", "torch.random.manual_seed"}, "manual_seed",
                             "does not seed the TPU");
}

}  // namespace

Check unseeded_device() {
  return {{.code = "STA002",
           .name = "unseeded-device",
           .severity = Severity::silently_wrong,
           .effort = Effort::minutes,
           .summary = "`torch.manual_seed` does not seed XLA",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The helper calls `torch.manual_seed` on every device."},
          run};
}

}  // namespace tpuport::rules
