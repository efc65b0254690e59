#pragma once

#include "support/progress.hpp"
#include "verify/evidence.hpp"

namespace tpuport::verify {

using support::Progress;

/// Makes the runs that a verdict needs, side by side, and ends each as soon as it has given enough.
Evidence gather(Probe& probe, Reference source, std::size_t steps, const Progress& progress);

}  // namespace tpuport::verify
