#include <re2/re2.h>

#include "project/manifests.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

using support::is_one_of;

std::string unquoted(std::string text) {
  static const RE2 quoted(R"(["'](.*)["'])");
  RE2::FullMatch(std::string(text), quoted, &text);
  return text;
}

/// Nothing for an option that does not bear on what is installed.
std::optional<Requirement> parse_option(const std::string& option, const std::string& value) {
  if (is_one_of(option, {"-r", "--requirement", "-c", "--constraint"})) {
    if (value.contains("://")) return skipped_entry(option + " " + value, "it is not a local file");
    const bool limits = is_one_of(option, {"-c", "--constraint"});
    return Requirement{.url = value, .role = limits ? Role::include_constraints : Role::include};
  }
  if (is_one_of(option, {"-i", "--index-url"}))
    return Requirement{.index = index_option("", value), .role = Role::only_index};
  if (option == "--extra-index-url")
    return Requirement{.index = index_option("", value), .role = Role::index};
  if (is_one_of(option, {"-f", "--find-links"}))
    return Requirement{.index = "--find-links " + path_of_url(value), .role = Role::index};
  if (option == "--no-index") return Requirement{.role = Role::only_index};
  if (is_one_of(option, {"--prefer-binary", "--require-hashes"})) return std::nullopt;
  return skipped_entry(support::trim(option + " " + value), "this option is not passed on");
}

std::optional<Requirement> parse_path(const std::string& line) {
  static const RE2 path(
      R"(((?:[./~]|[\w.-]+/|[^\s;]+\.(?:whl|zip|tar\.gz)\b|file:)[^\[;]*?)(\[[^\]]*\])?\s*(?:;\s*(.*))?)");
  static const RE2 wheel(R"((?:^|/)([\w.]+)-[^/]*\.whl$)");
  Requirement found = {.is_name_guessed = true};
  if (!RE2::FullMatch(line, path, &found.url, &found.extras, &found.marker)) return std::nullopt;
  found.url = path_of_url(found.url);
  if (RE2::PartialMatch(found.url, wheel, &found.name)) found.name = normalize_name(found.name);
  return found;
}

/// Also what `conda list --export` and `pip list` print, which is often saved as requirements.txt.
std::optional<Requirement> parse_package(const std::string& line) {
  static const RE2 exported(R"(([\w.-]+)=([^=\s]+)=([^=\s]+))");
  static const RE2 listed(R"((\w[\w.-]*)\s+(\d[\w.+!]*))");
  std::string name;
  std::string version;
  std::string build;
  if (RE2::FullMatch(line, exported, &name, &version, &build) && !build.starts_with("pypi"))
    return parse_conda_requirement(line);
  if (!name.empty() || RE2::FullMatch(line, listed, &name, &version))
    return parse_pip_requirement(name + "==" + version);
  auto requirement = parse_pip_requirement(line);
  return requirement ? requirement : parse_path(line);
}

}  // namespace

Requirements requirements_in_pip_line(std::string_view text, std::size_t line) {
  static const RE2 comment(R"((?:^|\s)#.*)");
  static const RE2 heading(R"(Package\s+Version.*|[-\s]*)");
  static const RE2 command(R"([!%]?(?:python3? -m |uv )?(?:pip3?|conda) install .*)");
  static const RE2 editable(R"(^(?:-e|--editable)[\s=]+)");
  static const RE2 option(R"(^\s*(--[\w-]+|-\w)(?:[\s=]*([^\s-].*?))?(\s+-.*)?$)");
  static const RE2 own_options(R"(\s+--\w.*)");
  std::string rest(text);
  RE2::Replace(&rest, comment, "");
  rest = std::string(support::trim(rest));
  Requirements list;
  if (RE2::FullMatch(rest, heading)) return list;
  if (RE2::FullMatch(rest, command)) {
    for (const Requirement& one : requirements_in_commands(rest)) add_requirement(list, one, line);
    // Its options may say where the packages come from.
    if (rest.find(" -", rest.find("install")) == std::string::npos && !list.empty()) return list;
    list.clear();
    add_requirement(list, skipped_entry(rest, "it is a command, not a requirement"), line);
    return list;
  }

  const bool is_editable = RE2::Replace(&rest, editable, "");
  std::string name;
  std::string value;
  while (RE2::FullMatch(std::string(rest), option, &name, &value, &rest))
    add_requirement(list, parse_option(name, unquoted(value)), line);
  if (rest.empty()) return list;

  RE2::Replace(&rest, own_options, "");
  auto requirement = parse_package(unquoted(rest));
  if (requirement && is_editable) {
    // After -e, a bare word is a folder.
    if (requirement->url.empty()) requirement = parse_path("./" + rest);
    if (requirement) requirement->is_editable = true;
  }
  add_requirement(list, requirement.value_or(skipped_entry(rest, "it is not a requirement")), line);
  return list;
}

}  // namespace tpuport::project
