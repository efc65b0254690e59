#pragma once

#include <vector>

#include "mcp/tools.hpp"

namespace tpuport::cli {

/// The server's tools, with the types and help of the subcommands' options.
std::vector<mcp::Tool> mcp_tools();

}  // namespace tpuport::cli
