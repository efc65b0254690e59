#pragma once

// The run of the script exactly as it is, which gives the counts of compiles, executions and reads.

#include <chrono>
#include <cstddef>

#include "support/progress.hpp"
#include "verify/probe.hpp"

namespace tpuport::verify {

// How far the script runs on after the counted steps, to reach evaluation, saving and the last
// batch.
constexpr std::size_t kExtraSteps = 200;
constexpr std::chrono::seconds kExtraTime{30};

/// For Plan::batches. An epoch's last batch, which may be short and compile, then comes after the
/// counted steps.
constexpr std::size_t batches_for(std::size_t steps) {
  return steps + 1;
}

Run run_as_is(Probe& probe, std::size_t steps, const support::Progress& progress);

/// Whether its graphs keep growing or keep being new, so that more steps would only cost time.
bool has_bad_graphs(const Timeline& timeline, std::size_t steps);

}  // namespace tpuport::verify
