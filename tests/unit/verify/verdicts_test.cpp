#include <gmock/gmock.h>

#include <algorithm>

#include "verify/checks.hpp"
#include "verify/recording.hpp"

namespace tpuport::verify {
namespace {

/// Its first `graphs` steps each bring a new graph.
Recording training(int steps, int graphs) {
  Recording run;
  for (int step = 0; step < steps; ++step) run.step(std::min(step, graphs - 1));
  return run;
}

TEST(Preview, ConvictsOnlyWhatTheRealRunHasBegun) {
  const auto convicts = [](const Recording& real, const Recording& preview) {
    return preview_convicts(Timeline(real.trace), Timeline(preview.trace), 20);
  };
  EXPECT_TRUE(convicts(training(4, 4), training(14, 14)));
  EXPECT_FALSE(convicts(training(4, 4), training(14, 6)));
  EXPECT_FALSE(convicts(training(8, 3), training(14, 14)));
}

TEST(OversizedGraph, AllowsADeepModelMore) {
  const auto is_oversized = [](int operations, int weights) {
    return has_oversized_graph(
        Recording().add("pending", {}, {{"count", operations}, {"id", weights}}).trace);
  };
  EXPECT_TRUE(is_oversized(60'000, 4));
  EXPECT_FALSE(is_oversized(60'000, 400));
}

TEST(Timeline, LossesOfSeveralBatchesForOneBackwardPassAreNoEvaluation) {
  Recording run;
  for (int batch = 1; batch <= 24; ++batch) {
    run.add("batch", {10, {10}}).forward({11, {10}});
    if (batch % 8 == 0) run.backward({12, {10}});
  }
  run.add("epoch_end", {10, {10}});
  const Timeline timeline(run.trace);
  for (const Event& event : run.trace.events()) EXPECT_FALSE(timeline.is_aside(event));
}

}  // namespace
}  // namespace tpuport::verify
