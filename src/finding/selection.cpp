#include "finding/selection.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <optional>

#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::finding {
namespace {

/// Greater for a narrower selector; nothing if it does not select the rule.
std::optional<std::size_t> specificity(std::string_view selector, const Rule& rule) {
  const std::string upper = support::to_upper(support::trim(selector));
  if (upper == "ALL") return 0;
  if (upper == support::to_upper(rule.name)) return rule.code.size();
  if (!upper.empty() && rule.code.starts_with(upper)) return upper.size();
  return std::nullopt;
}

std::optional<std::size_t> best_match(const auto& selectors, const Rule& rule) {
  std::optional<std::size_t> best;
  for (const std::string_view selector : selectors)
    best = std::max(best, specificity(selector, rule));
  return best;
}

void check(const std::vector<std::string>& selectors, std::span<const Rule* const> catalogue) {
  for (const std::string& selector : selectors) {
    const auto is_selected = [&](const Rule* rule) {
      return specificity(selector, *rule).has_value();
    };
    if (std::ranges::none_of(catalogue, is_selected)) {
      throw support::Error(
          fmt::format("`{}` is not a rule's code, the start of one, or its name", selector),
          "`tpuport explain` lists the rules.");
    }
  }
}

}  // namespace

Selection::Selection(std::span<const Rule* const> catalogue, project::Config config,
                     const Selectors& command_line)
    : config_(std::move(config)) {
  Selectors chosen = command_line;
  if (chosen.select.empty()) {
    chosen.select = config_.select;
    chosen.ignore.insert(chosen.ignore.end(), config_.ignore.begin(), config_.ignore.end());
  }
  if (chosen.select.empty()) chosen.select = {"ALL"};
  check(chosen.select, catalogue);
  check(chosen.ignore, catalogue);
  for (const auto& [patterns, selectors] : config_.per_file_ignores) check(selectors, catalogue);

  for (const Rule* rule : catalogue) {
    if (best_match(chosen.select, *rule) > best_match(chosen.ignore, *rule)) enabled_.insert(rule);
  }
}

bool Selection::is_excluded(const std::filesystem::path& path) const {
  return config_.covers(config_.exclude, path);
}

void Selection::drop_excluded(project::Discovery& discovery) const {
  std::erase_if(discovery.files,
                [&](const auto& file) { return !file.named && is_excluded(file.path); });
  std::erase_if(discovery.skipped, [&](const auto& file) { return is_excluded(file.display); });
  std::erase_if(discovery.ignored,
                [&](const auto& path) { return is_excluded(path) || is_excluded(path / "*"); });
}

bool Selection::wants(const Finding& finding) const {
  const Rule& rule = *finding.rule;
  if (!is_enabled(rule) || is_suppressed(finding.location.line_text, rule)) return false;
  return std::ranges::none_of(config_.per_file_ignores, [&](const auto& entry) {
    return best_match(entry.second, rule) && config_.covers(entry.first, finding.location.path);
  });
}

bool is_suppressed(std::string_view line, const Rule& rule) {
  static const RE2 comment(R"((?i)#\s*tpuport\s*:\s*ignore\s*\[([^\]]*)\])");
  std::string list;
  return line.contains('#') && RE2::PartialMatch({line.data(), line.size()}, comment, &list) &&
         best_match(support::split(list, ','), rule);
}

}  // namespace tpuport::finding
