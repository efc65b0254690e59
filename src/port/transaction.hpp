#pragma once

// The caller holds a `project::Lock` from before it reads the project.

#include <filesystem>
#include <span>
#include <vector>

#include "port/change.hpp"

namespace tpuport::port {

/// Throws if a `port` of this project was killed while it wrote.
void require_no_interrupted_port(const std::filesystem::path& root);

/// Makes all the changes or none, and records them for `undo`.
void write_changes(const std::filesystem::path& root, std::span<const Change> changes);

/// Makes the last two ports one, for `undo` to take back together.
void join_latest_two(const std::filesystem::path& root);

/// Takes back the latest `port`, and returns the files that it restored or removed. Refuses if
/// one of them was edited since.
std::vector<std::filesystem::path> undo(const std::filesystem::path& root);

}  // namespace tpuport::port
