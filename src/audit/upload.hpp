#pragma once

// The screen for files that are about to leave the machine. It reads more than `audit` does.

#include <filesystem>
#include <span>
#include <vector>

#include "finding/finding.hpp"

namespace tpuport::audit {

struct UploadScreen {
  std::vector<finding::Finding> findings;
  /// Files without a finding that were not read, or not to their end: archives, databases and other
  /// binary formats, and very long text. In the order given.
  std::vector<std::filesystem::path> unscreened;
};

UploadScreen screen_upload(std::span<const std::filesystem::path> files);

}  // namespace tpuport::audit
