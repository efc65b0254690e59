#include "env/needs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "env/imports.hpp"
#include "project/file_kind.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;
using project::FileKind;

std::vector<fs::path> manifests_above(fs::path folder, const fs::path& root) {
  std::vector<fs::path> found;
  for (;; folder = folder.parent_path()) {
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (std::error_code ignored;
          entry.is_regular_file(ignored) &&
          support::is_one_of(support::to_lower(entry.path().filename().native()),
                             {"requirements.txt", "pyproject.toml", "setup.py", "setup.cfg",
                              "pipfile", "environment.yml", "environment.yaml"})) {
        found.push_back(entry.path());
      }
    }
    if (support::is_within(root, folder)) break;
  }
  std::ranges::sort(found);
  return found;
}

project::Requirements read_manifest(const fs::path& path) {
  if (!fs::is_regular_file(path)) {
    throw support::Error(fmt::format("{} is not a file", path.string()),
                         "Name a requirements file.");
  }
  const FileKind kind = project::kind_by_name(path);
  const bool is_plain =
      kind == FileKind::text || kind == FileKind::input_deck || kind == FileKind::other;
  try {
    return project::read_requirements(support::absolute_path(path),
                                      is_plain ? FileKind::requirements : kind);
  } catch (const support::Error& error) {
    throw support::Error(fmt::format("{}: {}", support::display_path(path), error.what()),
                         error.next_step());
  }
}

}  // namespace

project::Requirements declared_requirements(const fs::path& folder, const fs::path& root,
                                            const std::vector<fs::path>& manifests) {
  project::Requirements declared;
  for (const fs::path& manifest : manifests.empty() ? manifests_above(folder, root) : manifests) {
    for (project::Requirement& requirement : read_manifest(manifest)) {
      if (requirement.group.empty()) declared.push_back(std::move(requirement));
    }
  }
  return declared;
}

Needs read_needs(const fs::path& folder, const fs::path& root,
                 const std::vector<fs::path>& manifests) {
  Needs needs;
  if (manifests.empty()) needs.modules = imports_under(folder);
  for (const std::string& module : needs.modules) {
    if (const auto distribution = project::distribution_of(module))
      needs.imported.insert(project::normalize_name(*distribution));
  }
  // The Trainer and `device_map` need it, but transformers only has it as an extra.
  if (needs.imported.contains("transformers")) needs.imported.insert("accelerate");
  needs.declared = declared_requirements(folder, root, manifests);
  return needs;
}

void add_package(Needs& needs, const std::string& text) {
  auto requirement = project::parse_pip_requirement(text);
  if (!requirement) {
    throw support::Error(fmt::format("--with {} is not a requirement", text),
                         "Write it as for pip, such as einops or 'einops>=0.7'.");
  }
  needs.declared.push_back(std::move(*requirement));
}

}  // namespace tpuport::env
