#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "finding/text_input.hpp"
#include "project/files.hpp"
#include "project/shell.hpp"

namespace tpuport::rules {

/// A shell script, Dockerfile or YAML file. Ranges are in `text()`, which is UTF-8 with LF.
class TextFile {
 public:
  TextFile(std::filesystem::path path, project::FileKind kind, std::string bytes);
  /// For shell commands that are part of another file, such as a notebook. They cannot be edited.
  explicit TextFile(finding::TextInput commands);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] project::FileKind kind() const { return kind_; }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[nodiscard]] std::string_view text() const { return input_.text(); }
  [[nodiscard]] std::string_view text(python::Range range) const {
    return text().substr(range.begin, range.size());
  }
  [[nodiscard]] finding::Location locate(python::Range range) const {
    return input_.locate(text(range));
  }
  /// None in YAML. A Dockerfile's keep their first word, such as CMD, unless that is RUN.
  [[nodiscard]] const std::vector<project::ShellCommand>& commands() const { return commands_; }

  /// Whether an edit would leave every other byte as it is.
  [[nodiscard]] bool is_editable() const { return is_editable_; }
  /// `edits` are in order and apart. An image is built for one kind of machine, so those to a
  /// Dockerfile give its twin, which has ".tpu" after its name.
  [[nodiscard]] TextFile edited(std::span<const finding::Edit> edits) const;

 private:
  std::filesystem::path path_;
  project::FileKind kind_;
  std::string bytes_;
  finding::TextInput input_;
  std::vector<project::ShellCommand> commands_;
  bool is_editable_ = false;
};

/// Those of up to 1 MiB that can be read, without any Dockerfile that has a twin.
std::vector<TextFile> load_text_files(const project::Discovery& discovery);

}  // namespace tpuport::rules
