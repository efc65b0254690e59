#include "verify/as_is.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "verify/checks.hpp"

namespace tpuport::verify {
namespace {

constexpr std::size_t kStepsPerReport = 5;

bool has_reached_everything(const Timeline& timeline) {
  const Trace& trace = timeline.trace();
  return timeline.trains() && trace.count(Kind::update) > 2 && trace.first(Kind::save) != nullptr &&
         has_evaluated(timeline) &&
         (trace.first(Kind::loader) == nullptr || has_ended_epoch(timeline));
}

}  // namespace

bool has_bad_graphs(const Timeline& timeline, std::size_t steps) {
  return grows_without_barrier(timeline) || keeps_compiling(timeline, steps);
}

Run run_as_is(Probe& probe, std::size_t steps, const support::Progress& progress) {
  std::size_t reported = 0;
  std::optional<Probe::Clock::time_point> counted_at;
  return probe.run({.batches = batches_for(steps)}, [&](const Timeline& timeline) {
    const std::size_t finished = timeline.finished_steps();
    const std::size_t counted = std::min(finished, steps);
    if (counted > reported &&
        (reported == 0 || counted >= reported + kStepsPerReport || counted == steps)) {
      progress(fmt::format("step {} of {}", counted, steps));
      reported = counted;
    }
    if (timeline.trains() && finished >= kWarmUpSteps && is_off_xla(timeline)) return true;
    if (has_bad_graphs(timeline, steps)) return true;
    if (finished < steps) return false;
    const auto now = Probe::Clock::now();
    if (!counted_at) {
      counted_at = now;
      progress("running on, to reach evaluation, saving and the last batch");
    }
    return has_reached_everything(timeline) || finished >= steps + kExtraSteps ||
           now - *counted_at > kExtraTime;
  });
}

}  // namespace tpuport::verify
