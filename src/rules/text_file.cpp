#include "rules/text_file.hpp"

#include "project/text_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::rules {
namespace {

namespace fs = std::filesystem;
using project::FileKind;

/// Anything larger is data.
constexpr std::size_t kMostBytes = 1U << 20U;

fs::path destination_of(fs::path path, FileKind kind) {
  if (kind != FileKind::dockerfile || path.extension() == ".tpu") return path;
  return path += ".tpu";
}

}  // namespace

TextFile::TextFile(fs::path path, FileKind kind, std::string bytes)
    : path_(std::move(path)),
      kind_(kind),
      bytes_(std::move(bytes)),
      input_(support::display_path(path_), project::decode_text(bytes_)),
      commands_(project::shell_commands(kind == FileKind::yaml ? "" : text())),
      is_editable_(project::encode_like(bytes_, text()) == bytes_) {}

TextFile::TextFile(finding::TextInput commands)
    : kind_(FileKind::shell),
      input_(std::move(commands)),
      commands_(project::shell_commands(text())) {}

TextFile TextFile::edited(std::span<const finding::Edit> edits) const {
  std::string result;
  std::uint32_t done = 0;
  for (const finding::Edit& edit : edits) {
    result.append(text({done, edit.range.begin})).append(edit.text);
    done = edit.range.end;
  }
  result += text().substr(done);
  return {destination_of(path_, kind_), kind_, project::encode_like(bytes_, result)};
}

std::vector<TextFile> load_text_files(const project::Discovery& discovery) {
  std::vector<TextFile> files;
  for (const project::File& file : discovery.files) {
    if (file.kind != FileKind::shell && file.kind != FileKind::dockerfile &&
        file.kind != FileKind::yaml)
      continue;
    const fs::path destination = destination_of(file.path, file.kind);
    if (destination != file.path && fs::exists(fs::symlink_status(destination))) continue;
    try {
      std::string bytes = support::read_file(file.path, kMostBytes + 1);
      if (bytes.size() <= kMostBytes && !project::looks_binary(bytes))
        files.emplace_back(file.path, file.kind, std::move(bytes));
    } catch (const support::Error&) {
      continue;  // `audit` names it as skipped.
    }
  }
  return files;
}

}  // namespace tpuport::rules
