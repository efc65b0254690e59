#include "fit/host_time.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "fit/compiler.hpp"
#include "verify/launch/as_is.hpp"
#include "verify/trace/host_time.hpp"

namespace tpuport::fit {
namespace {

constexpr std::size_t kMeasuredSteps = 5;
constexpr std::size_t kMostSteps = 20;
constexpr std::chrono::minutes kLongestRun{5};
/// XLA:CPU takes up to three times a TPU's memory, and may have half of this machine's.
constexpr std::int64_t kMemoryFactor = 6;
/// Some ten seconds on a laptop.
constexpr double kMostFlops = 1e12;

bool is_too_large(const ChipFit& sized) {
  const Chip& chip = *sized.chip;
  const double flops = sized.time
                           ? sized.time->compute_seconds * chip.bf16_teraflops * 1e12 / chip.devices
                           : sized.flops;
  return flops > kMostFlops || kMemoryFactor * sized.memory().total() > memory_of_machine();
}

}  // namespace

std::expected<double, std::string> measure_host(const verify::ScriptLine& script,
                                                const ChipFit& sized,
                                                const CaptureOptions& options) {
  if (is_too_large(sized)) {
    return std::unexpected(
        "its steps are too large to execute on this machine. Apart from loading the data, the "
        "time hardly depends on the batch, so try a small one");
  }
  options.progress(fmt::format("timing the host in a few steps of {}", script.target));
  verify::Probe probe(options.python, script,
                      std::min(options.deadline, verify::Probe::Clock::now() + kLongestRun));
  const verify::Run run = probe.run({.replays = true, .batches = verify::batches_for(kMostSteps)},
                                    [](const verify::Timeline& seen) {
                                      return seen.steps().size() > kMostSteps ||
                                             host_seconds_per_step(seen, kMeasuredSteps);
                                    });
  if (const auto seconds = host_seconds_per_step(verify::Timeline(run.trace), 1)) return *seconds;
  if (run.failure) return std::unexpected("the script stopped with " + describe(*run.failure));
  return std::unexpected(run.timed_out ? "time ran out before a step ran without compiling"
                                       : "no step ran without compiling");
}

}  // namespace tpuport::fit
