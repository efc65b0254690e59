#pragma once

// Cells whose Python is not run by the kernel, and so is a program of its own.

#include <optional>
#include <string>

#include "python/magics.hpp"

namespace tpuport::python {

/// `%%writefile train.py`, or `%%python`.
struct ScriptCell {
  /// As the magic gives it; empty if the code goes straight to another interpreter.
  std::string file;
  bool appends = false;

  /// Whether IPython makes the name from a variable.
  [[nodiscard]] bool is_computed() const { return file.find_first_of("${") != std::string::npos; }
  /// Whether the name says where the file lies, from the kernel's folder.
  [[nodiscard]] bool is_relative() const {
    return !is_computed() && !file.starts_with('/') && !file.starts_with('~');
  }
};

/// None for any other magic, and for one that writes another kind of file.
std::optional<ScriptCell> script_cell(const Magic& magic);

/// What the user should know to be unread under this magic, as words that follow "cell 3".
std::optional<std::string> unread_code(const Magic& magic);

}  // namespace tpuport::python
