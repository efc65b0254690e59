#include "rules/check.hpp"

namespace tpuport::rules {

Check summed_loss() {
  return {{.code = "DIS008",
           .name = "summed-loss",
           .severity = Severity::advice,
           .effort = Effort::minutes,
           .summary = "Retired: ranks average the gradients of a summed loss, as on GPUs",
           .explanation = R"md(
This is never reported. Only under `--fsdp` does one process stand for N ranks, and there a loss
that is summed over the batch has N times the gradient. `verify` then fails, and the cure is to pass
the loss through `anydevice.summed`, which divides its gradient there and nowhere else.
)md"}};
}

}  // namespace tpuport::rules
