#include "rules/check.hpp"

namespace tpuport::rules {

Check own_collectives() {
  return {{.code = "DIS007",
           .name = "own-collectives",
           .severity = Severity::advice,
           .effort = Effort::minutes,
           .summary = "Retired: a step may exchange tensors between ranks as it likes",
           .explanation = R"md(
This is never reported, since each rank is a process with a chip of its own. A call of
`anydevice.launch()` does nothing, and can be deleted.
)md"}};
}

}  // namespace tpuport::rules
