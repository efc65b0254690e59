#pragma once

// The host's processor time, from a run with `Plan::replays`. Passes that compiled are left out.

#include <optional>

#include "verify/trace/timeline.hpp"

namespace tpuport::verify {

/// The median for a backward pass and all that goes with it.
std::optional<double> host_seconds_per_pass(const Trace& trace);

/// The median for a step, which may have several passes. Empty until `least` steps count.
std::optional<double> host_seconds_per_step(const Timeline& timeline, std::size_t least);

}  // namespace tpuport::verify
