#include <fmt/format.h>

#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
torch's FSDP needs a process for each GPU. On several chips the stand-ins use FSDPv2: the compiler
splits each weight, gradient and optimizer state, and one process drives them all. On one device
they leave the model whole, and with CUDA they are torch's own.

```diff
-model = FSDP(model, auto_wrap_policy=policy)
+model = anydevice.FullyShardedDataParallel(model, auto_wrap_policy=policy)
```

A half-precision `param_dtype` becomes bfloat16 autocast. Wrapping policies, prefetching and CPU
offload are ignored, and every state dict is the full one.
)md";

/// Checks of type and static methods change too, since the stand-in is no subclass of torch's.
void replace_class(Context& context) {
  constexpr std::string_view kHelper = "FullyShardedDataParallel";
  for (const ast::Expr* reference : references_to(
           context.program(),
           {"torch.distributed.fsdp.FullyShardedDataParallel",
            "torch.distributed.fsdp.fully_sharded_data_parallel.FullyShardedDataParallel"})) {
    context.report(*reference, fmt::format("{} needs GPUs", context.quote(*reference)),
                   fmt::format("Use `anydevice.{}`.", kHelper),
                   context.rewrite(*reference).rename(*reference, kHelper));
  }
}

void run(Context& context) {
  replace_class(context);
  context.replace_references(
      {"torch.distributed.fsdp.fully_shard", "torch.distributed._composable.fsdp.fully_shard"},
      "fully_shard", "needs GPUs");
  context.replace_references(
      {"torch.distributed.device_mesh.init_device_mesh", "torch.distributed.init_device_mesh"},
      "init_device_mesh", "needs GPUs", [](const Program&, const ast::Call& call) {
        return string_literal(argument(call, 0, "device_type")) == "cpu";
      });
}

}  // namespace

Check fully_sharded() {
  return {{.code = "DIS006",
           .name = "fully-sharded",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "torch's FSDP expects GPUs",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "With a GPU these are torch's own classes and functions."},
          run};
}

}  // namespace tpuport::rules
