#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tpuport::port {

/// A file's bytes before and after; none where it does not exist.
struct Change {
  /// Absolute.
  std::filesystem::path path;
  std::optional<std::string> before;
  std::optional<std::string> after;
  /// For a new file, the files whose contents it repeats. It gets no more readers than they have.
  std::vector<std::filesystem::path> sources;
};

}  // namespace tpuport::port
