#pragma once

#include "mcp/message.hpp"
#include "mcp/tools.hpp"

namespace tpuport::mcp {

/// The tool's entry in `tools/list`.
Json describe(const Tool& tool);

/// The arguments without those that are null. Throws unless they fit the tool's input schema.
Json checked_arguments(const Tool& tool, const Json& arguments);

}  // namespace tpuport::mcp
