#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "project/manifests.hpp"

namespace tpuport::env {

/// What a project says, or shows, that it needs.
struct Needs {
  project::Requirements declared;
  /// Well-known distributions that its code imports.
  std::set<std::string> imported;
  /// What its code imports from outside, well-known or not, as `imports_under` gives it.
  std::set<std::string> modules;
};

/// Reads the manifests in `folder` and above it up to `root`, or only `manifests` if there are
/// any; in the first case also the imports of the Python under `folder`.
Needs read_needs(const std::filesystem::path& folder, const std::filesystem::path& root,
                 const std::vector<std::filesystem::path>& manifests);

/// Only the `declared` part of that.
project::Requirements declared_requirements(const std::filesystem::path& folder,
                                            const std::filesystem::path& root,
                                            const std::vector<std::filesystem::path>& manifests);

/// Adds a value of --with. Throws if it is not a requirement.
void add_package(Needs& needs, const std::string& text);

}  // namespace tpuport::env
