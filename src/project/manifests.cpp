#include "project/manifests.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <set>

#include "project/limits.hpp"
#include "project/text_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

namespace fs = std::filesystem;

void set_path(Requirements& requirements, const fs::path& path) {
  for (Requirement& requirement : requirements) {
    if (requirement.path.empty()) requirement.path = path;
  }
}

/// Without its comment, its own options (such as --hash) and the flag that makes it editable.
std::string bare_line(std::string line) {
  static const RE2 noise(R"(^\s*(?:-e|--editable)[\s=]+|(?:^|\s)#.*|\s--\w.*)");
  line = support::trim(line);
  RE2::GlobalReplace(&line, noise, "");
  return line;
}

/// `conda list --export` writes "name=version=build", which is often saved as requirements.txt.
std::optional<Requirement> parse_listed_requirement(const std::string& line) {
  static const RE2 exported(R"(\s*([\w.-]+)=([^=\s]+)=([^=\s]+)\s*)");
  std::string name;
  std::string version;
  std::string build;
  if (!RE2::FullMatch(line, exported, &name, &version, &build)) return parse_pip_requirement(line);
  return build.starts_with("pypi") ? parse_pip_requirement(name + "==" + version)
                                   : parse_conda_requirement(line);
}

Requirements read_pip_file(const fs::path& path, std::set<fs::path>& seen, int depth = 0) {
  static const RE2 include(R"((?:-r|--requirement)[\s=]*(\S.*?)\s*)");
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || !seen.insert(fs::canonical(path)).second) return {};

  if (depth > kMaxIncludeDepth) {
    throw support::Error(fmt::format("its -r lines lead more than {} files deep", kMaxIncludeDepth),
                         "Join some of those files.");
  }

  Requirements requirements;
  const std::string bytes = support::read_file(path, kMaxManifestBytes + 1);
  require_manifest_size(bytes);
  const std::string text = decode_text(bytes);
  const auto lines = support::split_lines(text);
  for (std::size_t next = 0; next < lines.size();) {
    const std::size_t number = next + 1;
    std::string line(lines[next++]);
    while (line.ends_with('\\')) {
      line.pop_back();
      if (next < lines.size()) line += lines[next++];
    }
    line = bare_line(std::move(line));
    if (std::string name; RE2::FullMatch(line, include, &name)) {
      const auto included =
          read_pip_file(support::absolute_path(path.parent_path() / name), seen, depth + 1);
      requirements.insert(requirements.end(), included.begin(), included.end());
    } else {
      add_requirement(requirements, parse_listed_requirement(line), number);
    }
  }
  set_path(requirements, path);
  return requirements;
}

Requirements read_by_kind(const fs::path& path, FileKind kind) {
  std::set<fs::path> seen;
  switch (kind) {
    case FileKind::requirements:
      return read_pip_file(path, seen);
    case FileKind::pyproject:
    case FileKind::pipfile:
      return requirements_in_toml(read_text(path));
    case FileKind::setup_cfg:
      return requirements_in_setup_cfg(read_text(path));
    case FileKind::yaml:
      return requirements_in_conda_environment(read_text(path));
    case FileKind::shell:
    case FileKind::dockerfile:
      return requirements_in_commands(read_text(path));
    default:
      if (support::to_lower(path.filename().native()) != "setup.py") return {};
      return requirements_in_setup_py(support::read_file(path));
  }
}

}  // namespace

void require_manifest_size(std::string_view text) {
  if (text.size() <= kMaxManifestBytes) return;
  throw support::Error(fmt::format("it is larger than {} MiB", kMaxManifestMebibytes),
                       "Split it, or move what is not about packages to another file.");
}

Requirements read_requirements(const fs::path& path, FileKind kind) {
  Requirements requirements = read_by_kind(path, kind);
  set_path(requirements, path);
  return requirements;
}

Requirements requirements_in_setup_cfg(std::string_view text) {
  static const RE2 assignment(R"(([\w.-]+)\s*[=:](.*))");
  Requirements requirements;
  std::string section;
  std::string key;
  std::size_t number = 0;
  for (const std::string_view line : support::split_lines(text)) {
    ++number;
    std::string value(line);
    if (line.starts_with('[')) {
      section = support::trim(line);
      key.clear();
      continue;
    }
    RE2::FullMatch(std::string(line), assignment, &key, &value);
    const bool is_extra = section == "[options.extras_require]";
    if (is_extra || (section == "[options]" && key == "install_requires")) {
      add_requirement(requirements, parse_pip_requirement(bare_line(value)), number,
                      is_extra ? key : "");
    }
  }
  return requirements;
}

void add_requirement(Requirements& list, std::optional<Requirement> requirement, std::size_t line,
                     std::string_view group) {
  if (!requirement) return;
  requirement->line = static_cast<std::uint32_t>(line);
  requirement->group = group;
  list.push_back(std::move(*requirement));
}

}  // namespace tpuport::project
