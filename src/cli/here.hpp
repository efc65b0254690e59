#pragma once

#include "cli/command.hpp"
#include "commands/run_here.hpp"

namespace tpuport::cli {

/// `run --here`.
ExitCode run_here(const commands::HereOptions& options, bool is_dry, const Console& console);

}  // namespace tpuport::cli
