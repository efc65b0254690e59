#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tpuport::commands {

struct SkillRequest {
  /// None means all of them for the skill, and those in use here for the server.
  std::vector<std::string> agents;
  /// In the home folder, for every project.
  bool for_user = false;
  /// Adds the MCP server to the agents' settings. Without it, the entries are only shown.
  bool add_server = false;
  /// Replaces files of the skill that were edited.
  bool force = false;
};

struct SkillFolder {
  std::filesystem::path path;
  std::vector<std::string> agents;
  bool is_changed = false;
};

struct ServerEntry {
  enum class State : std::uint8_t { shown, added, present };

  std::string agent;
  std::filesystem::path file;
  State state = State::shown;
  /// A settings file with nothing else in it.
  std::string text;
};

struct SkillResult {
  std::vector<SkillFolder> folders;
  std::vector<ServerEntry> servers;
  std::vector<std::string> notes;
};

/// If anything is in the way, it throws before it writes.
SkillResult install_skill(const SkillRequest& request);

}  // namespace tpuport::commands
