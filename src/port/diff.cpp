#include "port/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <vector>

namespace tpuport::port {
namespace {

using Lines = std::vector<std::string_view>;
using Part = std::span<const std::string_view>;

constexpr std::size_t kContext = 3;
/// A search takes the square of its edits in time and memory, so a longer diff is made in parts.
constexpr std::size_t kMostEdits = 1000;

struct Row {
  /// ' ', '-' or '+'.
  char mark = ' ';
  std::string_view line;
};

Lines lines_with_ends(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return lines;
}

/// For `d` edits, how far into the old lines each diagonal -d, -d + 2, ..., d reaches.
using Frontier = std::vector<std::size_t>;

/// Whether the best path to `slot` of a frontier ends with an added line, not a removed one.
bool comes_by_adding(const Frontier& previous, std::size_t slot) {
  return slot == 0 || (slot < previous.size() && previous[slot - 1] < previous[slot]);
}

/// A path through both texts: where it ends, and by which diagonal of which frontier.
struct Reach {
  std::size_t x = 0;
  std::size_t y = 0;
  std::size_t edits = 0;
  std::size_t slot = 0;
};

/// Myers' search, to the end of both texts or as far as `kMostEdits` lead.
Reach search(Part before, Part after, std::vector<Frontier>& frontiers) {
  Reach best;
  for (std::size_t edits = 0; edits <= kMostEdits; ++edits) {
    Frontier frontier;
    for (std::size_t slot = 0; slot <= edits; ++slot) {
      std::size_t x = 0;
      if (edits > 0) {
        const Frontier& previous = frontiers.back();
        x = comes_by_adding(previous, slot) ? previous[slot] : previous[slot - 1] + 1;
      }
      std::size_t y = x + edits - (2 * slot);
      for (; x < before.size() && y < after.size() && before[x] == after[y]; ++y) ++x;
      frontier.push_back(x);
      if (x > before.size() || y > after.size() || x + y <= best.x + best.y) continue;
      best = {x, y, edits, slot};
      if (x == before.size() && y == after.size()) return best;
    }
    frontiers.push_back(std::move(frontier));
  }
  return best;
}

std::vector<Row> align(Part before, Part after) {
  std::vector<Row> rows;
  while (!before.empty() || !after.empty()) {
    std::vector<Frontier> frontiers;
    const Reach end = search(before, after, frontiers);
    const auto first = std::ssize(rows);
    auto [x, y, edits, slot] = end;
    while (edits > 0) {
      const Frontier& previous = frontiers[--edits];
      const bool adds = comes_by_adding(previous, slot);
      for (const std::size_t start = adds ? previous[slot] : previous[--slot] + 1; x > start; --y) {
        rows.push_back({' ', before[--x]});
      }
      rows.push_back(adds ? Row{'+', after[--y]} : Row{'-', before[--x]});
    }
    while (x > 0) rows.push_back({' ', before[--x]});
    std::reverse(rows.begin() + first, rows.end());
    before = before.subspan(end.x);
    after = after.subspan(end.y);
  }
  return rows;
}

std::string hunk(std::span<const Row> earlier, std::span<const Row> rows) {
  const auto side = [&](char absent) {
    const auto count = [&](std::span<const Row> part) {
      return std::ssize(part) - std::ranges::count(part, absent, &Row::mark);
    };
    return fmt::format("{},{}", count(earlier) + (count(rows) > 0 ? 1 : 0), count(rows));
  };
  std::string text = fmt::format("@@ -{} +{} @@\n", side('+'), side('-'));
  for (const Row& row : rows) {
    text.append(1, row.mark).append(row.line);
    if (!row.line.ends_with('\n')) text += "\n\\ No newline at end of file\n";
  }
  return text;
}

}  // namespace

Diff diff_lines(std::string_view before, std::string_view after) {
  const std::vector<Row> aligned = align(lines_with_ends(before), lines_with_ends(after));
  const std::span<const Row> rows = aligned;
  Diff diff;
  for (std::size_t first = 0; first < rows.size(); ++first) {
    if (rows[first].mark == ' ') continue;
    std::size_t last = first;
    for (std::size_t next = first; next < rows.size() && next <= last + (2 * kContext) + 1;
         ++next) {
      if (rows[next].mark != ' ') last = next;
    }
    const std::size_t begin = first - std::min(first, kContext);
    const std::size_t end = std::min(last + kContext + 1, rows.size());
    diff.hunks += hunk(rows.first(begin), rows.subspan(begin, end - begin));
    first = last;
  }
  diff.added = static_cast<std::size_t>(std::ranges::count(rows, '+', &Row::mark));
  diff.removed = static_cast<std::size_t>(std::ranges::count(rows, '-', &Row::mark));
  return diff;
}

}  // namespace tpuport::port
