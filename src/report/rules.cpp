#include "report/rules.hpp"

#include <fmt/format.h>

#include <array>

#include <nlohmann/json.hpp>

#include "report/findings.hpp"
#include "report/layout.hpp"
#include "support/text.hpp"

namespace tpuport::report {
namespace {

std::string_view safety_name(finding::Fixes fixes) {
  constexpr std::array kNames = {"none", "safe", "unsafe", "mixed"};
  return kNames.at(static_cast<std::size_t>(fixes));
}

std::string fix_safety(const finding::Rule& rule) {
  if (rule.fixes == finding::Fixes::none) return "";
  const std::string_view verdict =
      rule.fixes == finding::Fixes::mixed ? "not always safe" : safety_name(rule.fixes);
  return fmt::format(
      "\n**The fix is {}.** {}{}\n", verdict, rule.fix_reason,
      rule.is_provable
          ? " `tpuport port --verify SCRIPT` tries it, and keeps it if the proof holds."
          : "");
}

}  // namespace

std::string rules_table(std::span<const finding::Rule* const> rules, support::Painter paint) {
  std::vector<Row> rows;
  for (const finding::Rule* rule : rules) {
    rows.push_back({paint(support::Style::cyan, rule->code), std::string(rule->name),
                    std::string(severity_name(rule->severity)), std::string(rule->summary)});
  }
  return table({{"Code"}, {"Name"}, {"Rank"}, {"Finds"}}, rows, paint) +
         next_command({"tpuport", "explain", std::string(rules.front()->code)}, paint);
}

std::string rule_manual(const finding::Rule& rule) {
  return fmt::format("## {} {}\n\n{}. Rank: {}. By hand: {}.\n\n{}\n{}", rule.code, rule.name,
                     rule.summary, severity_name(rule.severity), effort_name(rule.effort),
                     support::trim(rule.explanation), fix_safety(rule));
}

std::string rules_page(std::span<const finding::Rule* const> rules) {
  std::string page =
      "# Rules\n\n`tpuport explain --output-format markdown` writes this page from the rules' "
      "sources.\n\nA **safe** fix gives exactly the results of the original, or raises an error. "
      "`port` makes an **unsafe** one only with `--unsafe-fixes`, or where it says so with "
      "`--verify`. A rule that states no safety "
      "has no fix.\n\n| Code | Rank | Finds |\n|---|---|---|\n";
  for (const finding::Rule* rule : rules) {
    page += fmt::format("| [{}](#{}-{}) | {} | {} |\n", rule->code, support::to_lower(rule->code),
                        rule->name, severity_name(rule->severity), rule->summary);
  }
  for (const finding::Rule* rule : rules) page += "\n" + rule_manual(*rule);
  return page;
}

Json rules_json(std::span<const finding::Rule* const> rules) {
  Json document = envelope("explain");
  for (const finding::Rule* rule : rules) {
    document["rules"].push_back({{"code", rule->code},
                                 {"name", rule->name},
                                 {"severity", severity_name(rule->severity)},
                                 {"effort", effort_name(rule->effort)},
                                 {"summary", rule->summary},
                                 {"explanation", support::trim(rule->explanation)},
                                 {"fix_safety", safety_name(rule->fixes)},
                                 {"fix_reason", rule->fix_reason}});
  }
  return document;
}

}  // namespace tpuport::report
