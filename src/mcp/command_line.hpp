#pragma once

#include "mcp/message.hpp"
#include "mcp/settings.hpp"
#include "mcp/tools.hpp"
#include "support/process.hpp"

namespace tpuport::mcp {

/// The tpuport command that a call stands for. No argument can add an option to it. Throws if an
/// argument is out of bounds.
support::Command command_for(const Tool& tool, const Json& arguments, const Settings& settings);

}  // namespace tpuport::mcp
