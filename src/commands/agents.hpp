#pragma once

// Where each coding agent looks for skills and for MCP servers.

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tpuport::commands {

struct AgentPlaces {
  /// The folder that holds a folder for each skill.
  std::filesystem::path skills;
  /// Empty if the agent has none at this level.
  std::filesystem::path settings;
};

struct CodingAgent {
  /// As `--agent` takes it.
  std::string_view name;
  std::string_view title;
  /// From the project's root.
  AgentPlaces project;
  AgentPlaces user;
  /// It exists if the agent has been used here.
  std::filesystem::path home;
  /// The key in its settings that holds the servers.
  std::string_view servers_key;
  /// What the user still has to do.
  std::string_view note;
};

/// Throws if HOME is not set.
std::filesystem::path home_folder();

std::vector<CodingAgent> coding_agents(const std::filesystem::path& home);

/// The agent's way to say that `program mcp` is a server.
nlohmann::ordered_json server_entry(const CodingAgent& agent, const std::string& program);

}  // namespace tpuport::commands
