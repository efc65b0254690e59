#pragma once

// IPython's additions to Python, and how they are hidden from the parser.

#include <cstdint>
#include <string>
#include <vector>

#include "python/range.hpp"

namespace tpuport::python {

struct Magic {
  /// `!pip install x`; `%cd data` or a bare `cd data`; `%%bash`; `model?`.
  enum class Type : std::uint8_t { Shell, Line, Cell, Help };

  Type type = Type::Shell;
  /// What was masked.
  Range range;
  /// As it was written, without the Python that follows `%time` or `%%time`.
  std::string text;
};

/// Overwrites each magic in a cell with Python of the same length and lines: the name `_`, padded
/// with spaces. Python that a magic runs, as `%time` and `%%capture` do, stays.
std::vector<Magic> mask_magics(std::string& cell);

/// For a cell whose last cell magic takes the rest as a script: overwrites only the lines above
/// that.
Magic mask_script_header(std::string& cell);

/// Whether the magic changes the kernel's working directory.
bool changes_folder(const Magic& magic);

/// IPython takes the indentation of a cell's first line off every line. To the same effect, this
/// turns its last character into a form feed, after which Python counts columns afresh.
/// Returns that character, or 0 if the cell is not indented.
char mask_indentation(std::string& cell);

}  // namespace tpuport::python
