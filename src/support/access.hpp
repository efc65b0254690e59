#pragma once

// Who may read a file. A file that repeats another's contents is never more readable than that.

#include <filesystem>

#include "support/descriptor.hpp"

namespace tpuport::support {

/// Gives `file` the owner, group, access list and mode of `model`, as far as this user may.
/// False, with `errno` set, if the mode could not be set.
bool copy_access(const std::filesystem::path& model, const Descriptor& file);

/// Closes `file`, which lies at `path`, to all who cannot read `source` or a folder on the way
/// there. Only its owner can read it if `source` is gone. False, with `errno` set, if that fails.
bool limit_access(const Descriptor& file, const std::filesystem::path& path,
                  const std::filesystem::path& source);

}  // namespace tpuport::support
