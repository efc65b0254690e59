#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Taking a view of a buffer raises "Cannot set version_counter for inference tensor".

```diff
-@torch.inference_mode()
+@anydevice.inference_mode()
```

On XLA this is `torch.no_grad`.
)md";

void run(Context& context) {
  context.replace_references({"torch.inference_mode"}, "inference_mode", "raises on XLA");
}

}  // namespace

Check inference_mode() {
  return {{.code = "EXE003",
           .name = "inference-mode",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "`torch.inference_mode` fails on XLA",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "Off XLA the helper is torch's own. `no_grad` computes the same values."},
          run};
}

}  // namespace tpuport::rules
