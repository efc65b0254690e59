#pragma once

// The project as a package. It is never installed: it runs from its folder.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "env/imports.hpp"

namespace tpuport::env {

/// The normalised name of the package that `folder` builds; empty if only running its setup.py
/// would tell. Nothing if it builds none.
std::optional<std::string> package_built_in(const std::filesystem::path& folder);

/// The folders that `pip install -e .` would put on Python's path, of those that a script needs.
std::vector<std::filesystem::path> own_import_folders(const Reach& reach);

}  // namespace tpuport::env
