#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "python/magics.hpp"
#include "python/range.hpp"
#include "python/script_cell.hpp"
#include "python/source.hpp"
#include "support/error.hpp"

namespace tpuport::python {

struct JsonValue;

/// All count from 1, and every cell counts, Markdown too.
struct CellPosition {
  std::uint32_t cell = 1;
  std::uint32_t line = 1;
  std::uint32_t column = 1;

  bool operator==(const CellPosition&) const = default;
};

struct Replacement {
  Range range;
  std::string text;
};

/// A sound notebook for a kernel of another language.
class ForeignKernel : public support::Error {
 public:
  explicit ForeignKernel(std::string language)
      : Error("the notebook's language is " + language + ", not Python",
              "Export its code with `jupyter nbconvert --to script` and name that file instead."),
        language_(std::move(language)) {}

  /// In lower case.
  [[nodiscard]] const std::string& language() const { return language_; }

 private:
  std::string language_;
};

/// The text of each code cell by its number, in any language. Throws as `Notebook` does.
std::map<std::uint32_t, std::string> code_cells_in(std::string_view bytes);

struct NotebookContents;

/// One program of a Jupyter notebook as one Python source, and the way back to the notebook's
/// bytes. That is what the kernel runs, or a script that cells hold.
class Notebook {
 public:
  /// Throws a `support::Error` if the bytes are not a Python notebook of format 4.
  static NotebookContents read(std::string bytes);
  /// The notebook's bytes, with the edits of all these programs of it.
  static std::string save(std::span<const Notebook* const> programs);

  /// The code cells with their magics masked. Each ends with a line end, and a blank line parts it
  /// from the next, so that the end of one cell is not also the start of another.
  [[nodiscard]] const Source& source() const { return source_; }
  /// In order, with ranges in `source()`.
  [[nodiscard]] std::span<const Magic> magics() const { return magics_; }
  /// None for the kernel's program.
  [[nodiscard]] const std::optional<ScriptCell>& script() const { return script_; }
  /// Whether the kernel may have left the notebook's folder when it comes to this offset.
  [[nodiscard]] bool has_changed_folder(std::uint32_t offset) const;

  [[nodiscard]] CellPosition position(std::uint32_t offset) const;
  /// For a position in `source()`, such as a syntax error's.
  [[nodiscard]] CellPosition position(Position joined) const;

  /// Throws a `support::Error` if two of the ranges overlap, or one spans cells or covers a magic.
  void check_edits(std::vector<Range> ranges) const;
  /// With these ranges of `source()` replaced. Insertions at one offset keep their order. Throws as
  /// `check_edits` does.
  [[nodiscard]] Notebook edited(std::vector<Replacement> replacements) const;

 private:
  struct Cell {
    std::uint32_t number = 0;
    /// In `source()`, with the line end that was added if the cell had none.
    Range range;
    /// In the notebook's bytes, from the first string's opening quote to the last's closing one.
    Range strings;
    /// What stands between the quotes of those strings, joined.
    std::string spelling;
    /// What parts two strings; empty if the cell's text is one string and not a list.
    std::string separator;
    /// See `mask_indentation`.
    char masked_indentation = 0;
    bool is_edited = false;
    /// Whether an earlier cell changes the kernel's folder.
    bool follows_folder_change = false;

    /// With a line end.
    [[nodiscard]] std::string text() const;
  };
  class Reader;

  Notebook(std::shared_ptr<const std::string> bytes, std::vector<Cell> cells,
           std::optional<ScriptCell> script);

  [[nodiscard]] const Cell& cell_at(std::uint32_t offset) const;
  static std::string edited_spelling(const Cell& cell, std::span<const Replacement> replacements);

  /// As they were read.
  std::shared_ptr<const std::string> bytes_;
  std::vector<Cell> cells_;
  std::optional<ScriptCell> script_;
  std::vector<Magic> magics_;
  Source source_;
};

/// A cell that is not Python. The kernel runs none of it, so it is no part of any program.
struct BrokenCell {
  CellPosition position;
  std::string message;
  std::string text;
};

struct NotebookContents {
  /// The kernel's comes first.
  std::vector<Notebook> programs;
  std::vector<BrokenCell> broken;
  /// For each cell with code that no program holds, which it is and why.
  std::vector<std::string> unread;
};

}  // namespace tpuport::python
