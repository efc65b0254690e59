#include "env/uv.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "env/lines.hpp"
#include "project/toml.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;

std::string file_url(const fs::path& path) {
  std::string url = "file://";
  for (const unsigned char character : path.native()) {
    const bool is_plain = std::isalnum(character) != 0 ||
                          std::string_view("/._-").contains(static_cast<char>(character));
    url +=
        is_plain ? std::string(1, static_cast<char>(character)) : fmt::format("%{:02X}", character);
  }
  return url;
}

std::string with_file_url(std::string requirement, const fs::path& root) {
  if (const auto path = local_path_in(requirement)) {
    requirement.replace(requirement.find(*path), path->size(),
                        file_url(support::absolute_path(root / *path)));
  }
  return requirement;
}

/// Only a project's file can tie a package to an index. A list of links counts as an index too,
/// since uv would otherwise mix it with the public one, and take the highest release of either.
std::string project_for(const std::vector<std::string>& packages, const fs::path& root) {
  std::vector<Line> lines;
  std::ranges::transform(packages, std::back_inserter(lines), parse_line);
  std::ranges::stable_partition(lines, [](const Line& line) { return line.requirement.empty(); });
  toml::array dependencies;
  toml::array indexes;
  toml::table sources;
  std::map<std::string, std::string> names;
  for (const Line& line : lines) {
    if (line.index.empty()) continue;
    const auto [known, is_new] = names.try_emplace(
        line.index_name.empty() ? line.place : line.index_name,
        line.index_name.empty() ? fmt::format("index{}", names.size()) : line.index_name);
    if (is_new) {
      toml::table index{{"name", known->second},
                        {"url", expanded_place(line.place, root)},
                        {"explicit", !line.requirement.empty()}};
      if (line.is_flat) index.insert("format", "flat");
      indexes.push_back(std::move(index));
    }
    if (line.requirement.empty()) continue;
    dependencies.push_back(line.requirement);
    sources.insert(name_in(line.requirement), toml::table{{"index", known->second}});
  }
  std::ostringstream text;
  text << toml::table{
      {"project",
       toml::table{{"name", "your-project"}, {"version", "0"}, {"dependencies", dependencies}}},
      {"tool", toml::table{{"uv", toml::table{{"index", indexes}, {"sources", sources}}}}}};
  return text.str();
}

}  // namespace

support::Outcome run_uv(std::vector<std::string> arguments, const fs::path& directory,
                        const support::Progress& progress) {
  const auto program = support::find_program("uv");
  if (!program) {
    throw support::Error("uv, which builds the environment, is not installed",
                         "Run `pip install uv`, then this command again.");
  }
  arguments.insert(arguments.begin(), *program);
  return support::run({.arguments = std::move(arguments),
                       // Any other strategy asks the public index for a private name too.
                       .environment = {{"UV_INDEX_STRATEGY", "first-index"}},
                       .directory = directory,
                       .merge_errors = true,
                       .on_line = progress});
}

std::string expanded_place(const std::string& place, const fs::path& root) {
  static const RE2 variable(R"(\$\{(\w+)\})");
  std::string text = place;
  re2::StringPiece rest(place);
  for (std::string name; RE2::FindAndConsume(&rest, variable, &name);) {
    const auto value = support::environment_variable(name.c_str());
    if (!value) {
      throw support::Error(
          fmt::format("{} is not set, and the index {} needs it", name, place),
          fmt::format("Export {} in this shell, and run the command again.", name));
    }
    text = support::replace_all(text, fmt::format("${{{}}}", name), *value);
  }
  return text.contains("://") ? text : support::absolute_path(root / text).native();
}

UvInput::UvInput(const std::vector<std::string>& packages,
                 const std::vector<std::string>& constraints, const fs::path& root) {
  std::map<std::string, std::string> files = {{"packages.txt", ""},
                                              {"constraints.txt", ""},
                                              {"overrides.txt", ""},
                                              {"pyproject.toml", project_for(packages, root)}};
  for (const std::string& line : packages) {
    if (parse_line(line).index.empty()) files["packages.txt"] += with_file_url(line, root) + "\n";
  }
  for (const std::string& line : constraints) {
    const bool overrides = line.starts_with(kOverride);
    files[overrides ? "overrides.txt" : "constraints.txt"] +=
        with_file_url(line.substr(overrides ? kOverride.size() : 0), root) + "\n";
  }
  for (const auto& [name, text] : files) support::write_file(folder() / name, text);
}

support::Outcome UvInput::run(std::vector<std::string> arguments,
                              const support::Progress& progress) const {
  const bool compiles = arguments.front() == "compile";
  arguments.insert(arguments.begin(), "pip");
  for (const auto& [option, name] : {std::pair("--requirements", "pyproject.toml"),
                                     {"--requirements", "packages.txt"},
                                     {"--constraints", "constraints.txt"},
                                     {"--overrides", "overrides.txt"}}) {
    if (fs::is_empty(folder() / name)) continue;
    if (!compiles || std::string_view(option) != "--requirements") arguments.emplace_back(option);
    arguments.emplace_back(name);
  }
  support::Outcome outcome = run_uv(arguments, folder(), progress);
  if (outcome.succeeded() || !outcome.output.contains("No module named 'pkg_resources'"))
    return outcome;
  progress("An old setup.py needs pkg_resources; trying a setuptools that still has it.");
  support::write_file(folder() / "build.txt", "setuptools<81\n");
  arguments.insert(arguments.end(), {"--build-constraints", "build.txt"});
  return run_uv(std::move(arguments), folder(), progress);
}

}  // namespace tpuport::env
