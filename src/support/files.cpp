#include "support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "support/access.hpp"
#include "support/descriptor.hpp"
#include "support/error.hpp"

namespace tpuport::support {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftPrefix = ".tpuport-";
constexpr mode_t kReadWrite = 0666;
constexpr mode_t kOwnerOnly = 0600;

Error read_error(const fs::path& path) {
  const std::string reason = system_message();
  return {fmt::format("cannot read {}: {}", display_path(path), reason),
          "Check the path and its permissions."};
}

Error write_error(const fs::path& path, const std::string& reason) {
  return {fmt::format("cannot write {}: {}", display_path(path), reason),
          "Check the folder's permissions and that the disk has room."};
}

/// Of the file that is replaced, or else of the first source.
bool set_access(const Descriptor& file, const fs::path& target, const fs::path& model,
                std::span<const fs::path> sources) {
  if (model.empty()) return true;
  if (!copy_access(model, file) || !limit_access(file, target, model)) return false;
  struct stat status = {};
  if (model != target && (fstat(file.number(), &status) != 0 ||
                          fchmod(file.number(), status.st_mode & kReadWrite) != 0)) {
    return false;
  }
  return std::ranges::all_of(
      sources, [&](const fs::path& source) { return limit_access(file, target, source); });
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (!file.is_open() || fstat(file.number(), &status) != 0) throw read_error(path);

  // One byte more than the size, so that the second read sees the end without growing.
  std::string bytes(std::min(limit, static_cast<std::size_t>(status.st_size) + 1), '\0');
  std::size_t size = 0;
  while (size < limit) {
    if (size == bytes.size()) bytes.resize(std::min(limit, (2 * size) + 4096));
    const ssize_t count = read(file.number(), &bytes[size], bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw read_error(path);
    if (count > 0) size += static_cast<std::size_t>(count);
  }
  bytes.resize(size);
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes, std::span<const fs::path> sources) {
  const InterruptGuard guard;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) throw write_error(path, error.message());

  fs::path model = sources.empty() ? fs::path() : sources.front();
  if (fs::exists(target, error)) model = target;
  const fs::path draft =
      target.parent_path() / fmt::format("{}{:08x}", kDraftPrefix, std::random_device()());
  // Whoever opens the draft can go on reading it after its mode has changed.
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             model.empty() ? kReadWrite : kOwnerOnly));
  if (!file.is_open()) throw write_error(path, system_message());
  if (!set_access(file, target, model, sources) || !file.write_all(bytes) ||
      fsync(file.number()) != 0 || rename(draft.c_str(), target.c_str()) != 0) {
    const std::string reason = system_message();
    fs::remove(draft, error);
    throw write_error(path, reason);
  }
}

void remove_drafts(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kDraftPrefix) && name.size() == kDraftPrefix.size() + 8 &&
        name.find_first_not_of("0123456789abcdef", kDraftPrefix.size()) == std::string::npos) {
      fs::remove(entry, ignored);
    }
  }
}

fs::path absolute_path(const fs::path& path) {
  const fs::path normal =
      (path.empty() ? fs::current_path() : fs::absolute(path)).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path inner = absolute_path(path);
  const fs::path outer = absolute_path(folder);
  return std::mismatch(outer.begin(), outer.end(), inner.begin(), inner.end()).first == outer.end();
}

std::string display_path(const fs::path& path) {
  return absolute_path(path).lexically_proximate(fs::current_path()).generic_string();
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

fs::path cache_directory() {
  if (const auto own = environment_variable("TPUPORT_CACHE_DIR")) return absolute_path(*own);
  if (const auto all = environment_variable("XDG_CACHE_HOME"))
    return absolute_path(*all) / "tpuport";
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache/tpuport";
  throw Error("there is no home folder for tpuport's cache", "Set TPUPORT_CACHE_DIR to a folder.");
}

TemporaryDirectory::TemporaryDirectory(std::string_view prefix) {
  const std::string parent = environment_variable("TMPDIR").value_or("/tmp");
  std::string name = fmt::format("{}/{}-XXXXXX", parent, prefix);
  if (mkdtemp(name.data()) == nullptr) {
    throw Error(fmt::format("cannot create a folder in {}: {}", parent, system_message()),
                "Set TMPDIR to a folder that you can write to.");
  }
  path_ = fs::canonical(name);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tpuport::support
