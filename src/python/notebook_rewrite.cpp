// Writing edits of a notebook's source back into its JSON.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "python/json_outline.hpp"
#include "python/notebook.hpp"

namespace tpuport::python {
namespace {

constexpr std::string_view kSpelledLineEnd = "\\n";

std::string spell(std::string_view text) {
  const std::string quoted = nlohmann::json(text).dump();
  return quoted.substr(1, quoted.size() - 2);
}

/// Reads a JSON string's spelling by offsets in its text, so that what is kept keeps its escapes.
class SpellingReader {
 public:
  explicit SpellingReader(std::string_view spelling) : rest_(spelling) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  std::string_view read_to(std::size_t offset) {
    return read([&](std::size_t /*size*/) { return text_.size() >= offset; });
  }

  std::string_view read_line() {
    return read([&](std::size_t size) { return size > 0 && text_.ends_with('\n'); });
  }

 private:
  template <class Predicate>
  std::string_view read(Predicate is_enough) {
    std::size_t size = 0;
    while (size < rest_.size() && !is_enough(size)) {
      size += decode_json_character(rest_.substr(size), text_);
    }
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view rest_;
  std::string text_;
};

bool ends_with_line_end(std::string_view spelling) {
  return decode_json_string(spelling).ends_with('\n');
}

/// One string for each line, as Jupyter saves them, unless there is no separator.
std::string as_strings(std::string_view spelling, std::string_view separator) {
  std::string strings = "\"";
  for (SpellingReader lines(spelling); !lines.at_end();) {
    strings += lines.read_line();
    if (!lines.at_end() && !separator.empty()) {
      strings += fmt::format("\"{}\"", separator);
    }
  }
  return strings + '"';
}

}  // namespace

std::string Notebook::save(std::span<const Notebook* const> programs) {
  std::map<Range, const Cell*> edited;
  for (const Notebook* program : programs) {
    for (const Cell& cell : program->cells_) {
      if (cell.is_edited) {
        edited[cell.strings] = &cell;
      }
    }
  }
  const std::string& before = *programs.front()->bytes_;
  std::string bytes;
  std::uint32_t copied = 0;
  for (const auto& [strings, cell] : edited) {
    bytes.append(before, copied, strings.begin - copied)
        .append(as_strings(cell->spelling, cell->separator));
    copied = strings.end;
  }
  return bytes.append(before, copied);
}

Notebook Notebook::edited(std::vector<Replacement> replacements) const {
  std::ranges::stable_sort(replacements, {}, &Replacement::range);
  const auto ranges = replacements | std::views::transform(&Replacement::range);
  check_edits({ranges.begin(), ranges.end()});

  std::vector<Cell> cells = cells_;
  auto first = replacements.begin();
  for (Cell& cell : cells) {
    const auto last = std::find_if(first, replacements.end(), [&](const Replacement& next) {
      return next.range.begin > cell.range.end;
    });
    if (first != last) {
      cell.spelling = edited_spelling(cell, {first, last});
      cell.is_edited = true;
    }
    first = last;
  }
  return {bytes_, std::move(cells), script_};
}

void Notebook::check_edits(std::vector<Range> ranges) const {
  std::ranges::sort(ranges);
  std::uint32_t earliest = 0;
  for (const Range range : ranges) {
    const auto refuse = [&](std::string_view cause) {
      const CellPosition where =
          position(std::min(range.begin, static_cast<std::uint32_t>(source_.text().size())));
      return support::Error(
          fmt::format("the edit at cell {}, line {} {}", where.cell, where.line, cause),
          "Make this change by hand.");
    };
    if (cells_.empty() || !cell_at(range.begin).range.contains(range)) {
      throw refuse("does not lie within one cell");
    }
    if (range.begin < std::exchange(earliest, range.end)) {
      throw refuse("overlaps another");
    }
    const auto next = std::ranges::partition_point(
        magics_, [&](const Magic& magic) { return magic.range.end <= range.begin; });
    if (next == magics_.end()) {
      continue;
    }
    // A cell magic must stay at the top of its cell.
    const bool displaces =
        next->type == Magic::Type::Cell && cell_at(next->range.begin).range.contains(range);
    if (displaces || next->range.begin < range.end) {
      throw refuse("would break a magic");
    }
  }
}

std::string Notebook::edited_spelling(const Cell& cell, std::span<const Replacement> replacements) {
  const bool had_line_end = ends_with_line_end(cell.spelling);
  const std::string before = cell.spelling + std::string(had_line_end ? "" : kSpelledLineEnd);
  SpellingReader reader(before);
  std::string after;
  for (auto [range, text] : replacements) {
    if (cell.masked_indentation != 0) {
      std::ranges::replace(text, '\f', cell.masked_indentation);
    }
    after.append(reader.read_to(range.begin - cell.range.begin)).append(spell(text));
    reader.read_to(range.end - cell.range.begin);
  }
  after += reader.read_to(cell.range.size());
  if (!had_line_end && after.ends_with(kSpelledLineEnd) && ends_with_line_end(after)) {
    after.resize(after.size() - kSpelledLineEnd.size());
  }
  return after;
}

}  // namespace tpuport::python
