#include "commands/skill.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "commands/agents.hpp"
#include "report/layout.hpp"
#include "report/skill.hpp"
#include "support/error.hpp"

namespace tpuport::cli {
namespace {

class Skill final : public Command {
 public:
  Syntax syntax() override {
    std::vector<std::string> agents;
    for (const auto& agent : commands::coding_agents({})) agents.emplace_back(agent.name);
    return {.options =
                {
                    {"action", &action_, "What to do", {"install"}},
                    {"--agent", &request_.agents, "Only for these agents", agents},
                    {"--user", &request_.for_user, "In your home folder, for every project"},
                    {"--mcp", &request_.add_server,
                     "Also add the MCP server to the settings of the agents in use"},
                    {"--force", &request_.force, "Replace files of the skill that were edited"},
                },
            .formats = {"full", "json"},
            .examples =
                "Examples:\n  tpuport skill install\n  tpuport skill install --mcp --agent claude"};
  }

  ExitCode run(const Console& console) override {
    if (action_.empty())
      throw support::Error("no action was given", "Run `tpuport skill install`.");
    const commands::SkillResult result = commands::install_skill(request_);
    if (console.wants_json()) {
      console.print(report::serialize(report::skill_json(result)));
    } else {
      console.print(report::skill_text(result, console.painter()));
      console.print(report::next_command(next_words(result), console.painter()));
    }
    return ExitCode::fine;
  }

 private:
  [[nodiscard]] std::vector<std::string> next_words(const commands::SkillResult& result) const {
    if (request_.add_server || result.servers.empty()) return {"tpuport", "prompt"};
    std::vector<std::string> words = {"tpuport", "skill", "install", "--mcp"};
    if (request_.for_user) words.emplace_back("--user");
    for (const std::string& agent : request_.agents) words.insert(words.end(), {"--agent", agent});
    return words;
  }

  std::string action_;
  commands::SkillRequest request_;
};

}  // namespace

std::unique_ptr<Command> make_skill() {
  return std::make_unique<Skill>();
}

}  // namespace tpuport::cli
