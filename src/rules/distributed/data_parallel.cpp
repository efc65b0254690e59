#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
On XLA, the stand-in for `DistributedDataParallel` averages the ranks' gradients inside the step's
graph. Under that for `DataParallel`, the compiler shares the batch out over the chips (SPMD). Both
keep `.module` and the `module.` prefix of checkpoint keys, and are the real classes elsewhere.

```diff
-model = DDP(model, device_ids=[gpu])
+model = anydevice.DistributedDataParallel(model, device_ids=[gpu])
```
)md";

void run(Context& context) {
  constexpr std::string_view kCause = "does not work on XLA";
  context.replace_references({"torch.nn.parallel.DistributedDataParallel",
                              "torch.nn.parallel.distributed.DistributedDataParallel"},
                             "DistributedDataParallel", kCause);
  context.replace_references({"torch.nn.DataParallel", "torch.nn.parallel.DataParallel",
                              "torch.nn.parallel.data_parallel.DataParallel"},
                             "DataParallel", kCause);
}

}  // namespace

Check data_parallel() {
  return {{.code = "DIS002",
           .name = "data-parallel",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "`DistributedDataParallel` and `DataParallel` expect GPUs",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "With a GPU these are torch's own classes."},
          run};
}

}  // namespace tpuport::rules
