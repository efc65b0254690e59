#pragma once

#include <string>

#include "commands/prompt.hpp"
#include "report/json.hpp"

namespace tpuport::report {

/// A task for any coding agent, in Markdown.
std::string prompt_text(const commands::Assignment& assignment);

Json prompt_json(const commands::Assignment& assignment);

}  // namespace tpuport::report
