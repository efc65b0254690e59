#include <fmt/format.h>

#include <algorithm>

#include "project/manifests.hpp"
#include "project/toml.hpp"

namespace tpuport::project {
namespace {

using View = toml::node_view<const toml::node>;

void add_list(Requirements& list, View strings, std::string_view group) {
  if (!strings.is_array()) return;
  for (const toml::node& item : *strings.as_array()) {
    add_requirement(list, parse_pip_requirement(item.value_or("")), item.source().begin.line,
                    group);
  }
}

/// Poetry's "^1.2", "~1.2" and "1.2" in pip's syntax.
std::string pip_specifier(const std::string& constraint) {
  if (constraint.empty() || constraint == "*" || std::ranges::count(constraint, '|') > 0) return "";
  if (constraint.starts_with("~=") || std::string_view("<>=!").contains(constraint[0]))
    return constraint;
  if (constraint[0] != '^' && constraint[0] != '~') return "==" + constraint;
  const std::string version = constraint.substr(1);
  const auto release = release_of(version);
  if (!release) return "~=" + version + ".0";
  if (constraint[0] == '^' && release->major > 0)
    return fmt::format(">={},<{}", version, release->major + 1);
  return fmt::format(">={},<{}.{}", version, release->major, release->minor + 1);
}

/// A table from names to constraints, as Poetry and Pipenv have.
void add_table(Requirements& list, View packages, std::string_view group) {
  if (!packages.is_table()) return;
  for (const auto& [name, node] : *packages.as_table()) {
    const View value(node);
    // These come from somewhere else than the index, where the name may be a stranger's.
    if (name == "python" || value["path"] || value["git"] || value["url"] || value["file"])
      continue;
    const std::string constraint = (value.is_table() ? value["version"] : value).value_or("");
    add_requirement(
        list, parse_pip_requirement(std::string(name.str()) + pip_specifier(constraint)),
        name.source().begin.line, value["optional"].value_or(false) ? name.str() : group);
  }
}

void for_each_entry(View table, auto visit) {
  if (!table.is_table()) return;
  for (const auto& [name, node] : *table.as_table()) visit(name.str(), View(node));
}

}  // namespace

Requirements requirements_in_toml(std::string_view text) {
  const toml::table document = parse_toml(text);
  Requirements list;
  const auto add_group = [&](std::string_view name, View group) { add_list(list, group, name); };
  add_list(list, document["project"]["dependencies"], "");
  for_each_entry(document["project"]["optional-dependencies"], add_group);
  for_each_entry(document["dependency-groups"], add_group);

  const View poetry = document["tool"]["poetry"];
  add_table(list, poetry["dependencies"], "");
  add_table(list, poetry["dev-dependencies"], "dev");
  for_each_entry(poetry["group"], [&](std::string_view name, View group) {
    add_table(list, group["dependencies"], name);
  });

  add_table(list, document["packages"], "");
  add_table(list, document["dev-packages"], "dev");
  return list;
}

}  // namespace tpuport::project
