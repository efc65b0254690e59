#include <algorithm>
#include <initializer_list>
#include <optional>

#include "project/files.hpp"
#include "project/home.hpp"
#include "support/files.hpp"

namespace tpuport::project {
namespace {

namespace fs = std::filesystem;

/// A folder that holds many projects, whatever markers lie in it (a dotfiles repository, say).
bool is_common_ground(const fs::path& folder) {
  const auto temporary = support::environment_variable("TMPDIR").value_or("/tmp");
  return holds_home(folder) ||
         std::ranges::any_of(std::initializer_list<fs::path>{temporary, "/tmp", "/var/tmp"},
                             [&](const fs::path& common) { return holds(folder, common); });
}

std::optional<fs::path> nearest_with(fs::path folder, std::initializer_list<const char*> markers) {
  for (; !is_common_ground(folder); folder = folder.parent_path()) {
    std::error_code ignored;
    const auto is_here = [&](const char* marker) { return fs::exists(folder / marker, ignored); };
    if (std::ranges::any_of(markers, is_here)) return folder;
  }
  return std::nullopt;
}

}  // namespace

fs::path find_root(const fs::path& path) {
  fs::path start = support::absolute_path(path);
  if (std::error_code ignored; !fs::is_directory(start, ignored)) start = start.parent_path();

  // A repository is a project of its own, even below a folder that was ported.
  if (const auto root = nearest_with(start, {".tpuport", ".git"})) return *root;
  if (const auto root = nearest_with(start, {"pyproject.toml", "setup.py"})) return *root;
  const fs::path here = fs::current_path();
  return support::is_within(start, here) && !is_common_ground(here) ? here : start;
}

fs::path common_root(std::span<const fs::path> paths) {
  fs::path root = find_root(paths.empty() ? fs::path(".") : paths.front());
  for (const fs::path& path : paths) {
    while (!support::is_within(path, root)) root = root.parent_path();
  }
  return root;
}

}  // namespace tpuport::project
