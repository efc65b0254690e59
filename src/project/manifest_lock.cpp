#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "project/manifests.hpp"
#include "project/toml.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

using View = toml::node_view<const toml::node>;

std::string text_of(View value) {
  return value.value_or("");
}

/// uv writes "URL?subdirectory=x&rev=main#COMMIT".
std::string from_uv_git(const std::string& locked) {
  static const RE2 parts(R"(([^?#]*)(?:\?(?:[^#]*?subdirectory=([^&#]*))?[^#]*)?(?:#(.*))?)");
  std::string repository;
  std::string subdirectory;
  std::string commit;
  RE2::FullMatch(locked, parts, &repository, &subdirectory, &commit);
  return git_url(repository, commit, support::replace_all(subdirectory, "%2F", "/"));
}

void set_source(Requirement& entry, View package) {
  const View source = package["source"];
  const std::string type = text_of(source["type"]);
  if (source["git"]) {
    entry.url = from_uv_git(text_of(source["git"]));
  } else if (type == "git") {
    entry.url = git_url(text_of(source["url"]), text_of(source["resolved_reference"]),
                        text_of(source["subdirectory"]));
  } else if (package["git"]) {
    entry.url = git_url(text_of(package["git"]), text_of(package["revision"]),
                        text_of(package["subdirectory"]));
  } else if (const View vcs = package["vcs"]) {
    entry.url =
        git_url(text_of(vcs["url"]), text_of(vcs["commit-id"]), text_of(vcs["subdirectory"]));
  } else if (type == "legacy") {
    entry.index = index_option(text_of(source["reference"]), text_of(source["url"]));
  } else if (const View index = source["registry"] ? source["registry"] : package["index"]) {
    const std::string place = text_of(index);
    entry.index = place.contains("://") ? index_option("", place) : "--find-links " + place;
  } else {
    for (const View place : {source["editable"], source["directory"], source["path"], source["url"],
                             package["directory"]["path"], package["archive"]["url"],
                             package["archive"]["path"], package["path"], package["url"]}) {
      if (place.is_string()) entry.url = path_of_url(text_of(place));
    }
    entry.is_editable = source["editable"] || package["develop"].value_or(false) ||
                        package["editable"].value_or(false) ||
                        package["directory"]["editable"].value_or(false);
  }
}

/// The lists of a lock's files are most of its size, and say nothing that is needed here.
std::string without_files(std::string_view text) {
  static const RE2 file(R"((?m)^[ \t]*\{ ?(?:url|file|name) = [^\n]*hash(?:es)? = [^\n]*\},?$)");
  std::string rest(text);
  RE2::GlobalReplace(&rest, file, "");
  return rest;
}

}  // namespace

Requirements requirements_in_toml_lock(std::string_view text) {
  const toml::table document = parse_toml(without_files(text));
  const View packages = document["package"] ? document["package"] : document["packages"];
  Requirements list;
  if (!packages.is_array()) return list;
  for (const toml::node& node : *packages.as_array()) {
    const View package(node);
    if (package["source"]["virtual"]) continue;
    Requirement entry = {.name = normalize_name(text_of(package["name"])), .role = Role::locked};
    if (package["version"]) entry.specifier = "==" + text_of(package["version"]);
    set_source(entry, package);
    add_requirement(list, std::move(entry), node.source().begin.line);
  }
  return list;
}

Requirements requirements_in_pipfile_lock(std::string_view text) {
  using Json = nlohmann::json;
  Requirements list;
  try {
    const Json document = Json::parse(text);
    const Json packages = document.value("default", Json::object());
    const Json indexes = document.value("/_meta/sources"_json_pointer, Json::array());
    for (const auto& [name, package] : packages.items()) {
      Requirement entry = {.name = normalize_name(name),
                           .specifier = package.value("version", ""),
                           .url = path_of_url(package.value("path", package.value("file", ""))),
                           .role = Role::locked,
                           .is_editable = package.value("editable", false)};
      if (package.contains("git")) {
        entry.url = git_url(package.value("git", ""), package.value("ref", ""),
                            package.value("subdirectory", ""));
      }
      for (const Json& index : indexes) {
        if (package.contains("index") && index.value("name", "") == package.value("index", ""))
          entry.index = index_option(index.value("name", ""), index.value("url", ""));
      }
      add_requirement(list, std::move(entry), 1);
    }
  } catch (const Json::exception&) {
    throw support::Error("it is not a lock as Pipenv writes it", "Run `pipenv lock`.");
  }
  return list;
}

}  // namespace tpuport::project
