#include "audit/upload.hpp"

#include <algorithm>
#include <iterator>

#include "audit/screen.hpp"
#include "project/text_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"

namespace tpuport::audit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kHeadBytes = 1024;
/// More than any file that is uploaded without --data.
constexpr std::size_t kMostBytes = std::size_t{64} << 20U;

UploadScreen screen_file(const fs::path& file) {
  if (!may_be_text(file)) return {.unscreened = {file}};
  const std::string name = support::display_path(file);
  UploadScreen result;
  bool is_whole = false;
  try {
    if (project::looks_binary(support::read_file(file, kHeadBytes))) {
      result.findings = screen_binary(name);
    } else {
      const std::string bytes = support::read_file(file, kMostBytes);
      is_whole = bytes.size() < kMostBytes;
      result.findings =
          screen(TextInput(name, project::decode_text(bytes)), project::kind_by_name(file));
    }
  } catch (const support::Error&) {
    if (support::is_interrupted()) throw;
  }
  if (!is_whole && result.findings.empty()) result.unscreened = {file};
  return result;
}

}  // namespace

UploadScreen screen_upload(std::span<const fs::path> files) {
  std::vector<UploadScreen> parts(files.size());
  support::parallel_for(files.size(), [&](std::size_t i) { parts[i] = screen_file(files[i]); });
  UploadScreen whole;
  for (UploadScreen& part : parts) {
    std::ranges::move(part.findings, std::back_inserter(whole.findings));
    std::ranges::move(part.unscreened, std::back_inserter(whole.unscreened));
  }
  return whole;
}

}  // namespace tpuport::audit
