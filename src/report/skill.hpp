#pragma once

#include <string>

#include "commands/skill.hpp"
#include "report/json.hpp"
#include "support/terminal.hpp"

namespace tpuport::report {

std::string skill_text(const commands::SkillResult& result, support::Painter paint);

Json skill_json(const commands::SkillResult& result);

}  // namespace tpuport::report
