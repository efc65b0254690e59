#include "commands/skill.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "commands/agents.hpp"
#include "project/files.hpp"
#include "project/settings_file.hpp"
#include "support/embedded.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sha256.hpp"
#include "support/version.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
/// The new text of each file that changes; none removes the file.
using Writes = std::map<fs::path, std::optional<std::string>>;

constexpr const char* kName = "tpuport";
constexpr std::string_view kEmbeddedFolder = "skills/tpuport/";
/// Tells a file that an older tpuport wrote from one that the user edited.
constexpr const char* kOrigin = "ORIGIN.json";
constexpr int kOriginFormat = 1;

std::optional<std::string> text_of(const fs::path& path) {
  return fs::exists(path) ? std::optional(support::read_file(path)) : std::nullopt;
}

Json recorded_hashes(const fs::path& folder) {
  Json origin = Json::parse(text_of(folder / kOrigin).value_or(""), nullptr, false);
  const bool is_ours = origin.is_object() && origin["format"] == kOriginFormat;
  return is_ours && origin["files"].is_object() ? origin["files"] : Json::object();
}

Writes plan_copy(const fs::path& folder, bool force) {
  Writes writes;
  Json recorded = recorded_hashes(folder);
  Json hashes;
  for (const auto& [path, text] : support::embedded_files(kEmbeddedFolder)) {
    const std::string name(path.substr(kEmbeddedFolder.size()));
    hashes[name] = support::sha256_hex(text);
    const auto present = text_of(folder / name);
    if (present == text) continue;
    if (present && !force && recorded[name] != support::sha256_hex(*present)) {
      throw support::Error(
          fmt::format("{} is not as tpuport wrote it", support::display_path(folder / name)),
          "Keep your changes elsewhere, then pass --force to replace it.");
    }
    writes[folder / name] = text;
  }
  for (const auto& [name, hash] : recorded.items()) {
    if (hashes.contains(name) || !support::is_within(folder / name, folder)) continue;
    const auto outdated = text_of(folder / name);
    if (outdated && hash == support::sha256_hex(*outdated)) writes[folder / name] = std::nullopt;
  }
  const Json origin = {
      {"format", kOriginFormat}, {"version", support::version()}, {"files", hashes}};
  if (std::string text = origin.dump(2) + '\n'; text != text_of(folder / kOrigin))
    writes[folder / kOrigin] = std::move(text);
  return writes;
}

/// The bare name if that finds this program, since a project's settings go to other machines.
std::string program_name() {
  const auto found = support::find_program(kName);
  const fs::path self = support::this_program();
  return found && fs::equivalent(*found, self) ? kName : self.string();
}

/// OpenCode also reads a file that is named for its comments.
fs::path settings_path(const CodingAgent& agent, const fs::path& usual) {
  const fs::path commented = fs::path(usual).replace_extension(".jsonc");
  return agent.name == "opencode" && fs::exists(commented) ? commented : usual;
}

ServerEntry plan_server(const CodingAgent& agent, const fs::path& file, bool adds, Writes& writes) {
  const Json entry = server_entry(agent, program_name());
  project::SettingsFile::Keys keys = {std::string(agent.servers_key), kName};
  ServerEntry server = {.agent = std::string(agent.title),
                        .file = file,
                        .text = project::SettingsFile(file, "").with(keys, entry)};
  if (!adds) return server;
  const project::SettingsFile settings(file, text_of(file).value_or(""));
  // OpenCode 2 reads the older layout too, but has one of its own.
  if (agent.name == "opencode" && !settings.has(keys) && settings.has({"mcp", "servers"}))
    keys.insert(keys.begin() + 1, "servers");
  server.state = settings.has(keys) ? ServerEntry::State::present : ServerEntry::State::added;
  if (server.state == ServerEntry::State::added) writes[file] = settings.with(keys, entry);
  return server;
}

class Installer {
 public:
  explicit Installer(const SkillRequest& request) : request_(request) {}

  void plan(const CodingAgent& agent) {
    const bool is_named = std::ranges::count(request_.agents, agent.name) > 0;
    if (!is_named && !request_.agents.empty()) return;
    const AgentPlaces& places = request_.for_user ? agent.user : agent.project;
    plan_skill(agent, root_ / places.skills / kName);

    const bool has_settings = !places.settings.empty();
    const fs::path file =
        settings_path(agent, has_settings ? root_ / places.settings : agent.user.settings);
    if (!is_named && !fs::exists(agent.home) && !fs::exists(file)) return;
    result_.servers.push_back(
        plan_server(agent, file, request_.add_server && has_settings, writes_));
    if (!request_.for_user && !agent.note.empty()) result_.notes.emplace_back(agent.note);
  }

  SkillResult write() {
    if (request_.add_server && result_.servers.empty()) {
      throw support::Error("no coding agent was found on this machine",
                           "Name yours, as in `tpuport skill install --mcp --agent claude`.");
    }
    const support::InterruptGuard guard;
    for (const auto& [path, text] : writes_) {
      if (text) {
        support::write_file(path, *text);
      } else {
        fs::remove(path);
      }
    }
    return result_;
  }

 private:
  void plan_skill(const CodingAgent& agent, const fs::path& path) {
    auto folder = std::ranges::find(result_.folders, path, &SkillFolder::path);
    if (folder == result_.folders.end()) {
      Writes copy = plan_copy(path, request_.force);
      folder = result_.folders.insert(folder, {.path = path, .is_changed = !copy.empty()});
      writes_.merge(copy);
    }
    folder->agents.emplace_back(agent.title);
  }

  const SkillRequest& request_;
  fs::path root_ = project::find_root(".");
  Writes writes_;
  SkillResult result_;
};

}  // namespace

SkillResult install_skill(const SkillRequest& request) {
  Installer installer(request);
  for (const CodingAgent& agent : coding_agents(home_folder())) installer.plan(agent);
  return installer.write();
}

}  // namespace tpuport::commands
