#pragma once

#include <filesystem>
#include <string>

namespace tpuport::project {

/// Whether `folder` is `inner` or lies above it. Either may be spelled through a link, as the home
/// folders of clusters often are.
bool holds(const std::filesystem::path& folder, const std::filesystem::path& inner);

/// Whether it is the user's home folder, or one above that.
bool holds_home(const std::filesystem::path& folder);

/// Throws if a project with this root would take in all of the user's files.
void refuse_whole_home(const std::filesystem::path& root, const std::string& next_step);

}  // namespace tpuport::project
