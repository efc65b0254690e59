#pragma once

// Folders that tpuport writes inside a project.

#include <filesystem>

#include "support/files.hpp"

namespace tpuport::project {

/// For the originals of a port, and the like. It also marks the project's root.
inline std::filesystem::path state_folder(const std::filesystem::path& root) {
  return root / ".tpuport";
}

/// Creates the folder with a .gitignore that covers all of it, unless it has one.
inline void keep_out_of_git(const std::filesystem::path& folder) {
  if (!exists(folder / ".gitignore")) support::write_file(folder / ".gitignore", "*\n");
}

}  // namespace tpuport::project
