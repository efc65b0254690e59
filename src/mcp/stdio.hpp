#pragma once

#include <vector>

#include "mcp/settings.hpp"
#include "mcp/tools.hpp"

namespace tpuport::mcp {

/// Serves a client on standard input and output, a message a line, until either is closed. Jobs
/// that still run are then ended.
void serve_stdio(Settings settings, std::vector<Tool> tools);

}  // namespace tpuport::mcp
