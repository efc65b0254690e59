#include "support/access.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <string>

#include "support/files.hpp"

namespace tpuport::support {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kModeBits = 07777;

#ifdef __linux__
// With an access list, the group's bits of a mode are the most that the list grants to anyone.
constexpr const char* kAccessList = "system.posix_acl_access";

template <class Get, class File>
std::string read_access_list(Get get, File file) {
  const ssize_t size = get(file, kAccessList, nullptr, 0);
  std::string list(size > 0 ? static_cast<std::size_t>(size) : 0, '\0');
  if (!list.empty()) get(file, kAccessList, list.data(), list.size());
  return list;
}

std::string access_list(const fs::path& path) {
  return read_access_list(getxattr, path.c_str());
}

std::string access_list(const Descriptor& file) {
  return read_access_list(fgetxattr, file.number());
}

/// An empty list removes the one that the file inherited from its folder.
void set_access_list(const Descriptor& file, const std::string& list) {
  if (list.empty() || fsetxattr(file.number(), kAccessList, list.data(), list.size(), 0) != 0) {
    fremovexattr(file.number(), kAccessList);
  }
}
#else
std::string access_list(const auto& /*file*/) {
  return {};
}

void set_access_list(const Descriptor& /*file*/, const std::string& /*list*/) {}
#endif

/// The classes of a file with this group and list, in which someone lacks `right` to `guard`.
mode_t classes_denied(gid_t group, const std::string& list, const fs::path& guard, mode_t right) {
  constexpr mode_t kBoth = S_IRWXG | S_IRWXO;
  struct stat status = {};
  if (stat(guard.c_str(), &status) != 0) return kBoth;
  mode_t denied = 0;
  if ((status.st_mode & (right << 3U)) == 0) denied |= S_IRWXG;
  if ((status.st_mode & right) == 0) denied |= S_IRWXO;
  const std::string guards_list = access_list(guard);
  if (status.st_gid == group && guards_list == list) return denied;
  // The classes hold other people there, so only what is open to everyone stays open.
  return denied == 0 && guards_list.empty() ? 0 : kBoth;
}

}  // namespace

bool copy_access(const fs::path& model, const Descriptor& file) {
  struct stat status = {};
  if (stat(model.c_str(), &status) != 0) return true;
  // Only root may give a file away; for anyone else it becomes their own, as in an editor.
  if (fchown(file.number(), status.st_uid, status.st_gid) != 0) {
    [[maybe_unused]] const int ignored =
        fchown(file.number(), static_cast<uid_t>(-1), status.st_gid);
  }
  set_access_list(file, access_list(model));
  return fchmod(file.number(), status.st_mode & kModeBits) == 0;
}

bool limit_access(const Descriptor& file, const fs::path& path, const fs::path& source) {
  struct stat status = {};
  if (fstat(file.number(), &status) != 0) return false;
  std::error_code ignored;
  const fs::path real_path = fs::weakly_canonical(absolute_path(path), ignored);
  const fs::path real_source = fs::weakly_canonical(absolute_path(source), ignored);
  const std::string list = access_list(file);
  mode_t denied = classes_denied(status.st_gid, list, real_source, S_IROTH);
  for (fs::path folder = real_source.parent_path(); !is_within(real_path, folder);
       folder = folder.parent_path()) {
    denied |= classes_denied(status.st_gid, list, folder, S_IXOTH);
  }
  const bool is_too_open = (status.st_mode & denied & mode_t{S_IRGRP | S_IROTH}) != 0;
  return !is_too_open || fchmod(file.number(), status.st_mode & kModeBits & ~denied) == 0;
}

}  // namespace tpuport::support
