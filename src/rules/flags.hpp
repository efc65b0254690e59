#pragma once

// Giving a script one of anydevice's flags.

#include <string_view>
#include <vector>

#include "rules/rewrite.hpp"

namespace tpuport::rules {

class Context;

/// The calls in which an argparse parser reads the process's arguments, and refuses or drops those
/// that it does not know. A further flag takes nothing from the script there.
std::vector<const ast::Call*> parses_of_command_line(const program::Program& program);

/// Hands the parser to `anydevice.helper` before it parses.
Rewrite add_flags(const program::Program& program, const ast::Call& parse, std::string_view helper);

/// Unless the parser has a `--device` already.
void report_missing_device_flag(Context& context, const ast::Call& call);

}  // namespace tpuport::rules
