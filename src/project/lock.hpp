#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "support/descriptor.hpp"
#include "support/progress.hpp"

namespace tpuport::project {

/// Keeps other processes from porting a project, or one inside or around it. The lock is on the
/// folder itself, so it writes nothing, and it ends with the process however that ends.
class Lock {
 public:
  enum class Purpose : std::uint8_t { read, write };

  /// Waits for the project that holds all of `paths`, and tells `progress` if it has to.
  Lock(std::span<const std::filesystem::path> paths, Purpose purpose,
       const support::Progress& progress);

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

 private:
  std::filesystem::path root_;
  std::vector<support::Descriptor> folders_;
};

}  // namespace tpuport::project
