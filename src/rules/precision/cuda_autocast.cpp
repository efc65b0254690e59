#include <fmt/format.h>

#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
The model then runs in float32, which is slower and needs more memory, with no message.

```diff
-with torch.autocast("cuda", dtype=torch.float16):
+with anydevice.autocast("cuda", dtype=torch.float16):
```

On XLA this is bfloat16, the TPU's own type, whichever half type was asked for.
)md";

void run(Context& context) {
  context.replace_references({"torch.cuda.amp.autocast", "torch.cuda.amp.autocast_mode.autocast"},
                             "cuda_autocast", "leaves XLA in float32");
  const Program& program = context.program();
  for (const ast::Expr* reference : references_to(
           program, {"torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast"})) {
    const ast::Call* call = call_of(*reference);
    const auto device =
        call != nullptr ? string_literal(argument(*call, 0, "device_type")) : std::nullopt;
    if ((device && *device != "cuda") || !is_used_as_function(program, *reference)) continue;
    context.report(
        *reference, fmt::format("{} does not give bfloat16 on XLA", context.quote(*reference)),
        "Use `anydevice.autocast`.", context.rewrite(*reference).rename(*reference, "autocast"));
  }
}

}  // namespace

Check cuda_autocast() {
  return {{.code = "PRE001",
           .name = "cuda-autocast",
           .severity = Severity::silently_wrong,
           .effort = Effort::minutes,
           .summary = "Autocast for CUDA does nothing on XLA",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "Off XLA the helper is torch's own. On XLA the script gets the half type "
                         "that the chip has."},
          run};
}

}  // namespace tpuport::rules
