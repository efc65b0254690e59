#pragma once

#include <expected>
#include <string>

#include "fit/capture.hpp"
#include "fit/result.hpp"

namespace tpuport::fit {

/// The processor time that this machine needs for a step, or why there is none. The steps are
/// executed on XLA:CPU, as `verify` does, so `sized` must show that they are small enough.
std::expected<double, std::string> measure_host(const verify::ScriptLine& script,
                                                const ChipFit& sized,
                                                const CaptureOptions& options);

}  // namespace tpuport::fit
