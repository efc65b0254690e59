#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "env/interpreter.hpp"
#include "env/stack.hpp"

namespace tpuport::env {

/// Where the environment with these contents is kept. Projects that need the same share it.
std::filesystem::path cached_environment(Stack stack, std::string_view contents);

/// Records that `environment` was built, and is the one for the project at `root`.
void remember(Stack stack, const std::filesystem::path& root,
              const std::filesystem::path& environment);

std::optional<std::filesystem::path> own_environment(Stack stack,
                                                     const std::filesystem::path& root);

/// Finished environments: the project's own first, then those of others, newest first.
std::vector<std::filesystem::path> remembered(Stack stack, const std::filesystem::path& root);

/// Records the packages with which the project was last built or proved, for `run` to install.
void remember_packages(Stack stack, const std::filesystem::path& root, const Installed& installed);

std::optional<Installed> remembered_packages(Stack stack, const std::filesystem::path& root);

}  // namespace tpuport::env
