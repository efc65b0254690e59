#include "program/load.hpp"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "support/files.hpp"
#include "support/parallel.hpp"

namespace tpuport::program {
namespace {

namespace fs = std::filesystem;

fs::path common_root(std::span<const fs::path> paths) {
  fs::path root = project::find_root(paths.empty() ? fs::path(".") : paths.front());
  for (const fs::path& path : paths) {
    while (!support::is_within(path, root)) root = root.parent_path();
  }
  return root;
}

bool is_code(const project::File& file) {
  return file.kind == project::FileKind::python || file.kind == project::FileKind::notebook;
}

/// The project's other modules: they may define, or call, what the targets use.
std::vector<fs::path> surroundings(const fs::path& root, std::span<const fs::path> paths,
                                   const std::vector<fs::path>& targets) {
  const auto is_root = [&](const fs::path& path) { return support::absolute_path(path) == root; };
  if (std::ranges::any_of(paths, is_root) || (paths.empty() && is_root(".")) ||
      (!paths.empty() && root != project::find_root(paths.front()))) {
    return {};
  }
  const std::unordered_set<std::string> known(targets.begin(), targets.end());
  std::vector<fs::path> others;
  for (project::File& file : project::discover({&root, 1}).files) {
    if (file.kind == project::FileKind::python && !known.contains(file.path)) {
      others.push_back(std::move(file.path));
    }
  }
  return others;
}

}  // namespace

Sources load(std::span<const fs::path> paths, const project::Discovery& targets,
             const Substitutes& substitutes) {
  Sources sources{.root = common_root(paths), .files = {}, .unparsed = {}};
  std::vector<fs::path> wanted;
  for (const project::File& file : targets.files) {
    if (is_code(file)) wanted.push_back(file.path);
  }
  const std::size_t target_count = wanted.size();
  std::ranges::move(surroundings(sources.root, paths, wanted), std::back_inserter(wanted));

  std::vector<std::optional<File::Parsed>> parsed(wanted.size());
  support::parallel_for(wanted.size(), [&](std::size_t i) {
    const auto other = substitutes.find(wanted[i]);
    const fs::path& source = other == substitutes.end() ? wanted[i] : other->second;
    parsed[i] = File::parse(wanted[i], support::read_file(source), i < target_count);
  });
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (parsed[i]->has_value()) {
      sources.files.push_back(**std::move(parsed[i]));
    } else if (i < target_count) {
      sources.unparsed.push_back({wanted[i], parsed[i]->error()});
    }
  }
  return sources;
}

}  // namespace tpuport::program
