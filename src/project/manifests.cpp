#include "project/manifests.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "project/limits.hpp"
#include "project/text_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

namespace fs = std::filesystem;

Requirements read_pip_file(const fs::path& path) {
  const std::string bytes = support::read_file(path, kMaxManifestBytes + 1);
  require_manifest_size(bytes);
  const std::string text = decode_text(bytes);
  const auto lines = support::split_lines(text);
  Requirements requirements;
  for (std::size_t next = 0; next < lines.size();) {
    const std::size_t number = next + 1;
    std::string line(lines[next++]);
    while (line.ends_with('\\')) {
      line.pop_back();
      if (next < lines.size()) line += lines[next++];
    }
    std::ranges::move(requirements_in_pip_line(line, number), std::back_inserter(requirements));
  }
  return requirements;
}

Requirements read_python_version(const fs::path& path) {
  const auto release = release_of(support::trim(read_text(path, kMaxManifestBytes)));
  if (!release) return {};
  return {{.name = "python",
           .specifier = fmt::format("=={}.{}.*", release->major, release->minor),
           .role = Role::python}};
}

Requirements read_by_kind(const fs::path& path, FileKind kind) {
  switch (kind) {
    case FileKind::requirements:
      return read_pip_file(path);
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

/// Gives entries their file, and puts those of the files that they include in their place.
class Includer {
 public:
  explicit Includer(const fs::path& top) : folder_(support::absolute_path(top).parent_path()) {
    std::error_code absent;
    seen_.insert(fs::canonical(top, absent));
  }

  Requirements expand(Requirements entries, const fs::path& path, int depth = 0) {
    if (depth > kMaxIncludeDepth) {
      throw support::Error(
          fmt::format("its -r lines lead more than {} files deep", kMaxIncludeDepth),
          "Join some of those files.");
    }
    Requirements all;
    for (Requirement& entry : entries) {
      entry.path = path;
      if (entry.role == Role::include || entry.role == Role::include_constraints) {
        std::ranges::move(included(entry, depth), std::back_inserter(all));
        continue;
      }
      if (entry.is_local()) entry.url = absolute(entry.url);
      if (constexpr std::string_view kLinks = "--find-links ";
          entry.index.starts_with(kLinks) && !entry.index.contains("://"))
        entry.index = std::string(kLinks) + absolute(entry.index.substr(kLinks.size()));
      all.push_back(std::move(entry));
    }
    return all;
  }

 private:
  /// pip goes by the working directory, which is usually that of the first file.
  [[nodiscard]] std::string absolute(const std::string& place) const {
    return place.starts_with('/') ? place : support::absolute_path(folder_ / place).native();
  }

  Requirements included(const Requirement& entry, int depth) {
    const fs::path file = support::absolute_path(entry.path.parent_path() / entry.url);
    if (std::error_code ignored; !fs::is_regular_file(file, ignored)) {
      Requirement missing = skipped_entry(entry.url, "there is no such file");
      missing.path = entry.path;
      missing.line = entry.line;
      return {missing};
    }
    if (!seen_.insert(fs::canonical(file)).second) return {};
    Requirements entries = expand(read_pip_file(file), file, depth + 1);
    for (Requirement& one : entries) {
      if (one.role == Role::install && entry.role == Role::include_constraints)
        one.role = Role::constraint;
      one.group = entry.group;
    }
    return entries;
  }

  fs::path folder_;
  std::set<fs::path> seen_;
};

}  // namespace

void require_manifest_size(std::string_view text) {
  if (text.size() <= kMaxManifestBytes) return;
  throw support::Error(fmt::format("it is larger than {} MiB", kMaxManifestMebibytes),
                       "Split it, or move what is not about packages to another file.");
}

Requirements read_requirements(const fs::path& path, FileKind kind) {
  Requirements entries = read_by_kind(path, kind);
  if (entries.empty()) return entries;
  entries = Includer(path).expand(std::move(entries), path);
  std::erase_if(entries, [](const Requirement& entry) {
    return entry.role != Role::install || entry.name.empty();
  });
  return entries;
}

Requirements read_manifest(const fs::path& path, FileKind kind) {
  const std::string name = support::to_lower(path.filename().native());
  if (name == ".python-version") return Includer(path).expand(read_python_version(path), path);
  Requirements entries;
  if (name == "pipfile.lock") {
    entries = requirements_in_pipfile_lock(read_text(path));
  } else if (support::is_one_of(name, {"uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"})) {
    entries = requirements_in_toml_lock(read_text(path));
  } else {
    entries = read_by_kind(path, name == "uv.toml" ? FileKind::pyproject : kind);
  }
  return Includer(path).expand(std::move(entries), path);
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
    if (!is_extra && (section != "[options]" || key != "install_requires")) continue;
    const std::string group = is_extra ? key : "";
    if (const std::string_view files = support::trim(value); files.starts_with("file:")) {
      for (const std::string_view file : support::split(files.substr(5), ',')) {
        add_requirement(requirements,
                        Requirement{.url = std::string(support::trim(file)), .role = Role::include},
                        number, group);
      }
      continue;
    }
    for (const Requirement& one : requirements_in_pip_line(value, number))
      add_requirement(requirements, one, number, group);
  }
  return requirements;
}

Requirement skipped_entry(std::string_view written, std::string_view reason) {
  return {.written = std::string(written), .reason = std::string(reason), .role = Role::skipped};
}

std::string index_option(std::string_view name, std::string_view url) {
  static const RE2 plain(R"([\w.-]+)");
  const bool is_named = RE2::FullMatch(std::string(name), plain);
  return fmt::format("--index {}{}", is_named ? std::string(name) + "=" : "", url);
}

std::string git_url(std::string_view repository, std::string_view revision,
                    std::string_view subdirectory) {
  static const RE2 as_for_scp(R"(^(\w+@[\w.-]+):)");
  std::string url(repository);
  RE2::Replace(&url, as_for_scp, R"(ssh://\1/)");
  return fmt::format("{}{}{}{}{}{}", url.starts_with("git+") ? "" : "git+", url,
                     revision.empty() ? "" : "@", revision,
                     subdirectory.empty() ? "" : "#subdirectory=", subdirectory);
}

void add_requirement(Requirements& list, std::optional<Requirement> requirement, std::size_t line,
                     std::string_view group) {
  if (!requirement) return;
  requirement->line = static_cast<std::uint32_t>(line);
  requirement->group = group;
  list.push_back(std::move(*requirement));
}

}  // namespace tpuport::project
