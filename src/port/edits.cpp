#include "port/edits.hpp"

#include <algorithm>

#include "python/characters.hpp"
#include "python/token.hpp"
#include "support/text.hpp"

namespace tpuport::port {
namespace {

bool is_keyword(std::string_view word) {
  return !word.empty() && (python::keyword_or_name(word) != python::TokenKind::Name ||
                           support::is_one_of(word, {"case", "match"}));
}

std::string_view first_word(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, python::is_word)};
}

std::string_view last_word(std::string_view text) {
  return {std::find_if_not(text.rbegin(), text.rend(), python::is_word).base(), text.end()};
}

}  // namespace

bool EditSet::add(std::span<const finding::Edit> edits) {
  const auto is_taken = [this](const finding::Edit& edit) {
    const auto here = std::ranges::equal_range(edits_, edit.range, {}, &finding::Edit::range);
    return std::ranges::find(here, edit) != here.end();
  };
  // Two wraps of different lengths can begin alike; sharing only that half would unbalance them.
  if (std::ranges::all_of(edits, is_taken)) return true;
  for (const finding::Edit& edit : edits) {
    const auto next = std::ranges::partition_point(
        edits_, [&](const finding::Edit& other) { return other.range.end < edit.range.begin; });
    if (next != edits_.end() && next->range.begin <= edit.range.end) return false;
  }
  for (const finding::Edit& edit : edits) {
    edits_.insert(std::ranges::upper_bound(edits_, edit.range, {}, &finding::Edit::range), edit);
  }
  return true;
}

void part_from_keywords(std::string_view source, std::span<finding::Edit> edits) {
  for (std::size_t i = 0; i < edits.size(); ++i) {
    auto& [range, text] = edits[i];
    if (text.empty()) continue;
    const bool is_first_here = i == 0 || edits[i - 1].range.end < range.begin;
    const bool is_last_here = i + 1 == edits.size() || range.end < edits[i + 1].range.begin;
    if (is_first_here && python::is_word(text.front()) &&
        is_keyword(last_word(source.substr(0, range.begin)))) {
      text.insert(0, 1, ' ');
    }
    if (is_last_here && python::is_word(text.back()) &&
        is_keyword(first_word(source.substr(range.end)))) {
      text += ' ';
    }
  }
}

}  // namespace tpuport::port
