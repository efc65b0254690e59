#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "python/magics.hpp"
#include "python/range.hpp"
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

/// A Jupyter notebook as one Python source, and the way back to its bytes.
class Notebook {
 public:
  /// Throws a `support::Error` if the bytes are not a Python notebook of format 4.
  explicit Notebook(std::string bytes);

  /// The code cells with their magics masked. Each ends with a line end, and a blank line parts it
  /// from the next, so that the end of one cell is not also the start of another.
  [[nodiscard]] const Source& source() const { return source_; }
  /// In order, with ranges in `source()`.
  [[nodiscard]] std::span<const Magic> magics() const { return magics_; }

  [[nodiscard]] CellPosition position(std::uint32_t offset) const;
  /// For a position in `source()`, such as a syntax error's.
  [[nodiscard]] CellPosition position(Position joined) const;

  /// The notebook's bytes with these ranges of `source()` replaced. Insertions at one offset keep
  /// their order. Throws a `support::Error` if two overlap, or one spans cells or covers a magic.
  [[nodiscard]] std::string rewrite(std::vector<Replacement> replacements) const;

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
  };

  void add_cell(std::uint32_t number, const JsonValue& source, std::string& joined);
  [[nodiscard]] const Cell& cell_at(std::uint32_t offset) const;
  void check(const Replacement& replacement, std::uint32_t earliest) const;
  static std::string rewrite_cell(const Cell& cell, std::span<const Replacement> replacements);

  std::string bytes_;
  std::vector<Cell> cells_;
  std::vector<Magic> magics_;
  Source source_;
};

}  // namespace tpuport::python
