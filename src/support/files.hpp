#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/interrupt.hpp"

namespace tpuport::support {

/// A file's bytes, or its first `limit` bytes.
std::string read_file(const std::filesystem::path& path,
                      std::size_t limit = std::numeric_limits<std::size_t>::max());

/// Replaces a file in one step, or leaves it as it was. Keeps its mode, writes through a
/// symbolic link, and creates missing folders. `sources` are the files whose contents it repeats:
/// who cannot read one of them cannot read it, and a new file has the owner of the first.
void write_file(const std::filesystem::path& path, std::string_view bytes,
                std::span<const std::filesystem::path> sources = {});

/// Removes the unfinished files that a `write_file` left in `folder` when it was killed.
void remove_drafts(const std::filesystem::path& folder);

/// Absolute, without `.`, `..` or a trailing slash. Symbolic links are left as they are.
std::filesystem::path absolute_path(const std::filesystem::path& path);

/// Whether `path` is `folder` or lies below it, going by their absolute spellings.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

/// As users read it: relative to the working directory, with forward slashes.
std::string display_path(const std::filesystem::path& path);

/// The value of an environment variable that is set and not empty.
std::optional<std::string> environment_variable(const char* name);

/// $TPUPORT_CACHE_DIR, else tpuport/ in $XDG_CACHE_HOME or ~/.cache. It may not exist yet.
std::filesystem::path cache_directory();

/// A private folder that is removed with this object, also after Ctrl-C.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(std::string_view prefix = "tpuport");
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  InterruptGuard guard_;
  std::filesystem::path path_;
};

}  // namespace tpuport::support
