#include "report/skill.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::report {
namespace {

using commands::ServerEntry;

std::string shown(const std::filesystem::path& path) {
  return support::is_within(path, ".") ? support::display_path(path) : path.string();
}

std::string server_text(const ServerEntry& server, support::Painter paint) {
  const std::string file = paint(support::Style::bold, support::printable(shown(server.file)));
  if (server.state == ServerEntry::State::added)
    return fmt::format("Added the MCP server to {}, for {}.\n", file, server.agent);
  if (server.state == ServerEntry::State::present)
    return fmt::format("{} has a server named tpuport already, which is left as it is.\n", file);
  std::string text = fmt::format("\nFor the MCP server in {}, {} needs:\n", server.agent, file);
  for (const std::string_view line : support::split_lines(server.text))
    text += fmt::format("    {}\n", support::printable(line));
  return text;
}

}  // namespace

std::string skill_text(const commands::SkillResult& result, support::Painter paint) {
  std::string text;
  for (const commands::SkillFolder& folder : result.folders) {
    text += fmt::format("{} {}, for {}.\n",
                        folder.is_changed ? "Wrote the skill to" : "The skill is up to date in",
                        paint(support::Style::bold, support::printable(shown(folder.path))),
                        fmt::join(folder.agents, ", "));
  }
  for (const ServerEntry& server : result.servers) text += server_text(server, paint);
  if (result.servers.empty())
    text += "No coding agent was found here; --agent NAME shows its entry for the MCP server.\n";
  text += '\n';
  for (const std::string& note : result.notes) text += note + '\n';
  return text + "Start your agent again, and ask it to port this project to a TPU.\n";
}

Json skill_json(const commands::SkillResult& result) {
  constexpr std::array kStates = {"shown", "added", "present"};
  Json document = envelope("skill");
  document["skills"] = Json::array();
  for (const auto& [path, agents, is_changed] : result.folders) {
    document["skills"].push_back(
        {{"path", shown(path)}, {"agents", agents}, {"changed", is_changed}});
  }
  document["servers"] = Json::array();
  for (const ServerEntry& server : result.servers) {
    document["servers"].push_back({{"agent", server.agent},
                                   {"path", shown(server.file)},
                                   {"state", kStates.at(std::to_underlying(server.state))},
                                   {"entry", server.text}});
  }
  document["notes"] = result.notes;
  return document;
}

}  // namespace tpuport::report
