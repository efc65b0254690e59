#pragma once

// The parts of notebooks that the program model does not hold.

#include <filesystem>
#include <optional>

#include "finding/text_input.hpp"
#include "program/file.hpp"
#include "project/file_kind.hpp"

namespace tpuport::audit {

using finding::TextInput;

/// The shell commands of a Python notebook, such as `!pip install x`, as a script.
TextInput notebook_commands(const program::File& file);

struct NotebookCode {
  TextInput input;
  /// By the kernel's language; `other` for one that is not read.
  project::FileKind kind;
};

/// The code cells of a notebook, unless the file is broken.
std::optional<NotebookCode> notebook_code(const std::filesystem::path& path);

}  // namespace tpuport::audit
