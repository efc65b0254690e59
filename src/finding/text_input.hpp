#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "finding/finding.hpp"

namespace tpuport::finding {

/// Decoded text that is not Python, and the way from a place in it to a finding's location.
class TextInput {
 public:
  /// For text from a notebook: the number of the cell that starts at each line of it.
  using CellStarts = std::map<std::uint32_t, std::uint32_t>;

  /// `path` is as findings name it.
  TextInput(std::string path, std::string text, CellStarts cells = {})
      : path_(std::move(path)), text_(std::move(text)), cells_(std::move(cells)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string_view text() const { return text_; }

  /// `part` lies in `text()`.
  [[nodiscard]] Location locate(std::string_view part) const;
  /// The whole line, without its indentation.
  [[nodiscard]] Location locate_line(std::uint32_t line) const;

 private:
  [[nodiscard]] const std::vector<std::size_t>& line_starts() const;

  std::string path_;
  std::string text_;
  CellStarts cells_;
  /// Made when first needed, since most files yield no finding.
  mutable std::vector<std::size_t> line_starts_;
};

}  // namespace tpuport::finding
