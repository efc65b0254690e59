#include "project/lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include "project/files.hpp"
#include "support/error.hpp"

namespace tpuport::project {
namespace {

namespace fs = std::filesystem;
using support::Descriptor;

/// Not open if the folder cannot be locked.
Descriptor lock_folder(const fs::path& folder, int kind, const std::function<void()>& on_wait) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock.number(), kind == LOCK_EX ? LOCK_EX | LOCK_NB : LOCK_SH | LOCK_NB) == 0)
    return lock;
  if (errno != EWOULDBLOCK) return Descriptor();
  on_wait();
  while (flock(lock.number(), kind) != 0) {
    if (errno != EINTR) return Descriptor();
  }
  return lock;
}

/// The folders above the root are shared. All lock from the top down, so none waits in a circle.
std::vector<Descriptor> lock_down_to(const fs::path& root, int kind,
                                     const std::function<void()>& on_wait) {
  std::error_code missing;
  const fs::path real = fs::canonical(root, missing);
  std::vector<Descriptor> locks;
  if (missing) return locks;  // Discovery names the path.
  fs::path folder;
  for (const fs::path& part : real) {
    folder /= part;
    locks.push_back(lock_folder(folder, folder == real ? kind : LOCK_SH, on_wait));
  }
  if (locks.back().is_open()) return locks;
  // Some cluster file systems have no locks. Every port shares the top folder, so that serves too.
  locks.clear();
  locks.push_back(lock_folder(real.root_path(), kind, on_wait));
  if (locks.back().is_open() || kind == LOCK_SH) return locks;
  throw support::Error(fmt::format("{} cannot be locked against a second port", root.string()),
                       "Port a copy of the project on a local disk.");
}

}  // namespace

Lock::Lock(std::span<const fs::path> paths, Purpose purpose, const support::Progress& progress) {
  bool has_waited = false;
  const auto on_wait = [&] {
    if (std::exchange(has_waited, true) || !progress) return;
    progress(fmt::format("waiting for another `tpuport port` of {}", root_.string()));
  };
  // A port marks its root and the last undo unmarks it, so the root may move during the wait.
  for (fs::path root = common_root(paths); root != root_; root = common_root(paths)) {
    root_ = root;
    folders_.clear();
    folders_ = lock_down_to(root_, purpose == Purpose::write ? LOCK_EX : LOCK_SH, on_wait);
  }
}

}  // namespace tpuport::project
