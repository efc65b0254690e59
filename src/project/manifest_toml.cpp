#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <utility>

#include "project/manifests.hpp"
#include "project/toml.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

using View = toml::node_view<const toml::node>;

std::string text_of(View value) {
  return value.value_or("");
}

void for_each_entry(View table, auto visit) {
  if (!table.is_table()) return;
  for (const auto& [name, node] : *table.as_table()) visit(name.str(), View(node));
}

/// A value that is no list counts as a list of one.
std::vector<View> items_of(View value) {
  if (!value.is_array()) return value ? std::vector{value} : std::vector<View>();
  std::vector<View> items;
  for (const toml::node& item : *value.as_array()) items.emplace_back(item);
  return items;
}

std::size_t line_of(View value) {
  return value.node()->source().begin.line;
}

/// Poetry's "^1.2", "~1.2" and "1.2" in pip's syntax.
std::string pip_specifier(std::string constraint) {
  static const RE2 space_between(R"(([\d*])\s+([<>=!]))");
  if (constraint.empty() || constraint == "*" || constraint.contains('|')) return "";
  RE2::GlobalReplace(&constraint, space_between, R"(\1,\2)");
  std::erase(constraint, ' ');
  if (constraint.starts_with("~=") || constraint.find_first_of("<>=!") == 0) return constraint;
  if (constraint.find_first_of("^~") != 0) return "==" + constraint;
  const std::string version = constraint.substr(1);
  const auto release = release_of(version);
  if (!release) return "~=" + version + ".0";
  if (constraint[0] == '^' && release->major > 0)
    return fmt::format(">={},<{}", version, release->major + 1);
  return fmt::format(">={},<{}.{}", version, release->major, release->minor + 1);
}

/// From the keys by which Poetry and Pipenv say where a package is needed.
std::string marker_of(View value) {
  static const RE2 clause(R"(([<>=!~]+)([^,]+))");
  std::vector<std::string> parts;
  if (value["markers"]) parts.push_back(fmt::format("({})", text_of(value["markers"])));
  if (value["platform"])
    parts.push_back(fmt::format("sys_platform == '{}'", text_of(value["platform"])));
  for (const char* key : {"sys_platform", "platform_system", "os_name"}) {
    if (value[key]) parts.push_back(fmt::format("{} {}", key, text_of(value[key])));
  }
  const std::string python = pip_specifier(text_of(value["python"]));
  re2::StringPiece rest(python);
  for (std::string relation, version; RE2::FindAndConsume(&rest, clause, &relation, &version);)
    parts.push_back(fmt::format("python_version {} '{}'", relation, version));
  return fmt::to_string(fmt::join(parts, " and "));
}

bool is_for_other_systems(const std::string& marker) {
  static const RE2 other(R"((?i)!= *.linux|== *.(?:darwin|win|aarch64|arm64))");
  static const RE2 also_linux(R"((?i)== *.linux.* or | or .*== *.linux)");
  return RE2::PartialMatch(marker, other) && !RE2::PartialMatch(marker, also_linux);
}

class TomlReader {
 public:
  explicit TomlReader(const toml::table& document) : document_(document) {}

  Requirements read() && {
    const View tool = document_["tool"];
    // uv.toml has at its top what pyproject.toml has under tool.uv.
    const bool is_uv_toml = !tool && !document_["project"] && !document_["packages"];
    read_uv(is_uv_toml ? document_ : tool["uv"]);
    for (const View index : items_of(tool["pdm"]["source"])) add_index(index, Role::index);
    read_standard(document_["project"], tool["setuptools"]["dynamic"]);
    read_poetry(tool["poetry"]);
    read_pipfile();
    return std::move(list_);
  }

 private:
  void add_list(View strings, std::string_view group, Role role = Role::install) {
    for (const View item : items_of(strings)) {
      if (!item.is_string()) continue;
      for (Requirement& one : requirements_in_pip_line(text_of(item), line_of(item))) {
        if (one.role == Role::install) one.role = role;
        add_requirement(list_, std::move(one), line_of(item), group);
      }
    }
  }

  void add_python(View limit) {
    if (!limit.is_string()) return;
    const std::string written = text_of(limit);
    const bool is_release =
        !written.empty() && written.find_first_not_of("0123456789.") == std::string::npos;
    add_requirement(list_,
                    Requirement{.name = "python",
                                .specifier = pip_specifier(is_release ? "~" + written : written),
                                .role = Role::python},
                    line_of(limit));
  }

  /// `role` is none for an index that serves only the packages that name it.
  void add_index(View index, std::optional<Role> role) {
    const std::string url = index.is_string() ? text_of(index) : text_of(index["url"]);
    const std::string name = text_of(index["name"]);
    const bool is_flat =
        text_of(index["format"]) == "flat" || text_of(index["type"]) == "find_links";
    const std::string option =
        is_flat ? "--find-links " + path_of_url(url) : index_option(name, url);
    indexes_[support::to_lower(name)] = url.empty() ? "" : option;
    if (role && !url.empty())
      add_requirement(list_, Requirement{.index = option, .role = *role}, line_of(index));
  }

  /// From the keys of uv, Poetry and Pipenv, which mostly agree.
  void set_source(Requirement& requirement, View value) const {
    const auto first_of = [&](std::initializer_list<const char*> keys) {
      const auto* key =
          std::ranges::find_if(keys, [&](auto one) { return value[one].is_string(); });
      return key == keys.end() ? "" : text_of(value[*key]);
    };
    requirement.url = path_of_url(first_of({"path", "url", "file"}));
    requirement.is_editable = value["editable"].value_or(false) || value["develop"].value_or(false);
    if (value["git"]) {
      requirement.url = git_url(text_of(value["git"]), first_of({"rev", "tag", "branch", "ref"}),
                                text_of(value["subdirectory"]));
    }
    const std::string name = support::to_lower(first_of({"index", "source"}));
    if (indexes_.contains(name) && !name.empty()) {
      requirement.index = indexes_.at(name);
    } else if (!name.empty() && name != "pypi") {
      requirement.role = Role::skipped;
      requirement.written = requirement.name;
      requirement.reason = fmt::format("its index, {}, has no address in this file", name);
    }
  }

  /// A table from names to constraints, as Poetry and Pipenv have.
  void add_table(View packages, std::string_view group) {
    for_each_entry(packages, [&](std::string_view name, View alternatives) {
      if (name == "python") return add_python(alternatives);
      for (const View value : items_of(alternatives)) {
        std::vector<std::string> extras;
        for (const View extra : items_of(value["extras"])) extras.push_back(text_of(extra));
        const std::string text = fmt::format(
            "{}{}{}", name, extras.empty() ? "" : fmt::format("[{}]", fmt::join(extras, ",")),
            pip_specifier(text_of(value.is_table() ? value["version"] : value)));
        Requirement one =
            parse_pip_requirement(text).value_or(skipped_entry(text, "it is not a requirement"));
        one.marker = marker_of(value);
        set_source(one, value);
        add_requirement(list_, std::move(one), line_of(value),
                        value["optional"].value_or(false) ? name : group);
      }
    });
  }

  void read_standard(View project, View dynamic) {
    const auto add_group = [&](std::string_view name, View group) { add_list(group, name); };
    add_list(project["dependencies"], "");
    add_python(project["requires-python"]);
    for_each_entry(project["optional-dependencies"], add_group);
    for_each_entry(document_["dependency-groups"], add_group);
    const View hatch = document_["tool"]["hatch"]["metadata"]["hooks"]["requirements_txt"];
    for (const View files : {dynamic["dependencies"]["file"], hatch["files"]}) {
      for (const View file : items_of(files))
        add_requirement(list_, Requirement{.url = text_of(file), .role = Role::include},
                        line_of(file));
    }
  }

  void read_uv(View uv) {
    for (const View index : items_of(uv["index"])) {
      const Role role = index["default"].value_or(false) ? Role::only_index : Role::index;
      add_index(index, index["explicit"].value_or(false) ? std::nullopt : std::optional(role));
    }
    for (const View settings : {uv, uv["pip"]}) {
      for (const View url : items_of(settings["extra-index-url"])) add_index(url, Role::index);
      for (const View url : items_of(settings["index-url"])) add_index(url, Role::only_index);
      for (const View place : items_of(settings["find-links"])) {
        add_requirement(list_,
                        Requirement{.index = "--find-links " + text_of(place), .role = Role::index},
                        line_of(place));
      }
    }
    add_list(uv["constraint-dependencies"], "", Role::constraint);
    add_list(uv["override-dependencies"], "", Role::override);
    for_each_entry(uv["sources"], [&](std::string_view name, View alternatives) {
      for (const View value : items_of(alternatives)) {
        if (is_for_other_systems(text_of(value["marker"]))) continue;
        // A member of the workspace keeps an empty source, for the caller to look for.
        Requirement one = {.name = normalize_name(name), .role = Role::source};
        set_source(one, value);
        if (one.role == Role::source && !one.has_source() && !value["workspace"]) continue;
        return add_requirement(list_, std::move(one), line_of(value));
      }
    });
  }

  void read_poetry(View poetry) {
    for (const View index : items_of(poetry["source"])) {
      const std::string priority = text_of(index["priority"]);
      const bool replaces =
          support::is_one_of(priority, {"", "primary", "default"}) && !index["secondary"];
      const Role role = replaces ? Role::only_index : Role::index;
      add_index(index, priority == "explicit" ? std::nullopt : std::optional(role));
    }
    // Poetry's name for the public index, which a project lists to keep it in use.
    if (indexes_.contains("pypi")) {
      for (Requirement& one : list_)
        one.role = one.role == Role::only_index ? Role::index : one.role;
    }
    add_table(poetry["dependencies"], "");
    add_table(poetry["dev-dependencies"], "dev");
    for_each_entry(poetry["group"], [&](std::string_view name, View group) {
      add_table(group["dependencies"], name == "main" ? "" : name);
    });
  }

  void read_pipfile() {
    std::optional<Role> role = Role::only_index;
    for (const View index : items_of(document_["source"]))
      add_index(index, std::exchange(role, std::nullopt));
    add_python(document_["requires"]["python_version"]);
    add_table(document_["packages"], "");
    add_table(document_["dev-packages"], "dev");
  }

  View document_;
  /// Each one's option, by its name in lower case.
  std::map<std::string, std::string> indexes_;
  Requirements list_;
};

}  // namespace

Requirements requirements_in_toml(std::string_view text) {
  const toml::table document = parse_toml(text);
  return TomlReader(document).read();
}

}  // namespace tpuport::project
