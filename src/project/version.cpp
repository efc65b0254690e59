#include "project/version.hpp"

#include <algorithm>
#include <charconv>
#include <compare>
#include <cstdint>
#include <vector>

#include "support/text.hpp"

namespace tpuport::project {
namespace {

using Numbers = std::vector<std::uint64_t>;

Numbers numbers_of(std::string_view version) {
  Numbers numbers;
  for (const std::string_view part : support::split(version, '.')) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), number);
    if (error != std::errc()) break;
    numbers.push_back(number);
    if (end != part.data() + part.size()) break;
  }
  return numbers;
}

/// By their first `count` numbers.
std::strong_ordering compare(Numbers one, Numbers other, std::size_t count) {
  one.resize(count);
  other.resize(count);
  return one <=> other;
}

struct Comparison {
  std::string_view relation;
  /// Of the version to the clause's, in all numbers, and in those that `==1.*` or `~=1.2` fix.
  std::strong_ordering whole;
  std::strong_ordering fixed;
};

Comparison compare_with(std::string_view clause, std::string_view version) {
  const std::string_view relation = clause.substr(0, clause.find_first_not_of("<>=!~"));
  const Numbers bound = numbers_of(clause.substr(relation.size()));
  const Numbers numbers = numbers_of(version);
  const std::size_t all = std::max(bound.size(), numbers.size());
  std::size_t fixed = clause.ends_with('*') ? bound.size() : all;
  if (relation == "~=") fixed = std::max<std::size_t>(bound.size(), 1) - 1;
  return {relation, compare(numbers, bound, all), compare(numbers, bound, fixed)};
}

}  // namespace

bool allows(std::string_view specifier, std::string_view version) {
  return std::ranges::all_of(support::split(specifier, ','), [&](std::string_view clause) {
    const auto [relation, whole, fixed] = compare_with(clause, version);
    if (relation == "!=") return std::is_neq(fixed);
    if (relation == "~=") return std::is_eq(fixed) && std::is_gteq(whole);
    if (relation.starts_with('=')) return std::is_eq(fixed);
    if (std::is_eq(whole)) return relation.empty() || relation.ends_with('=');
    return !relation.starts_with(std::is_lt(whole) ? '>' : '<');
  });
}

bool ends_before(std::string_view specifier, std::string_view version) {
  return std::ranges::any_of(support::split(specifier, ','), [&](std::string_view clause) {
    const auto [relation, whole, fixed] = compare_with(clause, version);
    if (relation == "<") return std::is_gteq(whole);
    return support::is_one_of(relation, {"<=", "==", "===", "~="}) && std::is_gt(fixed);
  });
}

}  // namespace tpuport::project
