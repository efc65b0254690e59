#include "project/requirement.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "support/text.hpp"

namespace tpuport::project {
namespace {

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '(' || c == ')'; });
  return text;
}

std::optional<Requirement> parse_url(const std::string& text) {
  static const RE2 parts(R"((\S+?)(?:(?:\s+;|;\s)\s*(.*))?)");
  static const RE2 egg(R"([#&]egg=([\w.-]+))");
  static const RE2 wheel(R"(/([\w.]+)-[^/]*\.whl)");
  static const RE2 repository(R"(^git\+\w+://[^/]+/[^@#]*/([\w.-]+?)(?:\.git)?/?(?:[@#]|$))");
  static const RE2 archive(R"(/([\w.-]+)/(?:archive|zipball|tarball)/)");
  Requirement requirement = {.is_name_guessed = true};
  if (!RE2::FullMatch(text, parts, &requirement.url, &requirement.marker)) return std::nullopt;
  for (const RE2* pattern : {&egg, &wheel, &repository, &archive}) {
    if (RE2::PartialMatch(requirement.url, *pattern, &requirement.name)) break;
  }
  requirement.name = normalize_name(requirement.name);
  requirement.url = path_of_url(requirement.url);
  return requirement;
}

/// In pip's index, conda's name for torch and the module's name for scikit-learn refuse to install.
std::string name_meant_by(std::string_view written) {
  std::string name = normalize_name(written);
  if (support::is_one_of(name, {"pytorch", "pytorch-gpu", "pytorch-cpu"})) return "torch";
  return name == "sklearn" ? "scikit-learn" : name;
}

void narrow(ReleaseRange& range, const std::string& clause) {
  static const RE2 pattern(R"(([<>=~]+)v?(\d{1,6})(?:\.(\d{1,6}))?(\.\d+)?.*)");
  std::string relation;
  std::string minor;
  std::string patch;
  Release low;
  if (!RE2::FullMatch(clause, pattern, &relation, &low.major, &minor, &patch)) return;
  low.minor = minor.empty() ? 0 : std::stoi(minor);
  const Release end_of_major = {low.major, ReleaseRange::kAny};

  Release high = low;
  if (relation.starts_with('>')) high = range.highest;
  if (relation == "~=" && patch.empty()) high = end_of_major;
  if (minor.empty() && clause.ends_with('*')) high = end_of_major;
  if (relation == "<" && (patch.empty() || patch == ".0")) {
    high = low.minor > 0 ? Release{low.major, low.minor - 1}
                         : Release{low.major - 1, ReleaseRange::kAny};
  }
  if (!relation.starts_with('<')) range.lowest = std::max(range.lowest, low);
  range.highest = std::min(range.highest, high);
}

}  // namespace

std::string Requirement::to_pip() const {
  std::string text = name + extras + specifier;
  if (is_local()) {
    text = (is_editable ? "-e " : "") + url + extras;
  } else if (!url.empty()) {
    text = is_name_guessed && extras.empty() ? url : name + extras + " @ " + url;
  }
  return marker.empty() ? text : text + " ; " + marker;
}

std::string path_of_url(std::string_view url) {
  static const RE2 file(
      R"(file:(?://(?:localhost)?)?(?:/?\$\{PROJECT_ROOT\}/|/?\{root:uri\}/)?([^#]*).*)");
  static const RE2 escape("%([[:xdigit:]]{2})");
  std::string encoded;
  if (!RE2::FullMatch(std::string(url), file, &encoded)) return std::string(url);
  std::string path;
  for (std::size_t at = 0; at < encoded.size(); ++at) {
    int code = 0;
    const bool is_escape = RE2::FullMatch(encoded.substr(at, 3), escape, RE2::Hex(&code));
    path += is_escape ? static_cast<char>(code) : encoded[at];
    if (is_escape) at += 2;
  }
  return path;
}

std::optional<Requirement> parse_pip_requirement(std::string_view text) {
  static const RE2 url(R"(^[\w+]+://)");
  static const RE2 named(
      R"((\w[\w.-]*)\s*(\[[^\]]*\])?\s*(?:@\s*(\S+)|(\(?\s*[<>=!~][^;]*))?\s*(?:;\s*(.*))?)");
  const std::string line(support::trim(text));
  if (RE2::PartialMatch(line, url)) return parse_url(line);
  Requirement requirement;
  if (!RE2::FullMatch(line, named, &requirement.name, &requirement.extras, &requirement.url,
                      &requirement.specifier, &requirement.marker) ||
      requirement.name.ends_with(".whl") || requirement.name.ends_with(".tar.gz") ||
      requirement.name.ends_with(".zip")) {
    return std::nullopt;
  }
  requirement.name = name_meant_by(requirement.name);
  requirement.extras = support::to_lower(without_spaces(requirement.extras));
  requirement.specifier = without_spaces(requirement.specifier);
  requirement.url = path_of_url(requirement.url);
  return requirement;
}

std::optional<Requirement> parse_conda_requirement(std::string_view text) {
  static const RE2 pattern(
      R"((?:.*::)?(\w[\w.-]*)\s*([<>=!]*)\s*(\d[\w.*]*(?:,\s*[<>=!]+\s*[\w.*]+)*)?.*)");
  Requirement requirement = {.from_conda = true};
  std::string relation;
  std::string version;
  if (!RE2::FullMatch(std::string(support::trim(text)), pattern, &requirement.name, &relation,
                      &version)) {
    return std::nullopt;
  }
  requirement.name = name_meant_by(requirement.name);
  if (requirement.name == "python") requirement.role = Role::python;
  if (version.empty()) return requirement;
  // To conda, "=1.2" and "1.2" mean any 1.2.x.
  const bool fuzzy = relation.empty() || relation == "=";
  while (fuzzy && (version.ends_with('*') || version.ends_with('.'))) version.pop_back();
  requirement.specifier = without_spaces(fuzzy ? "==" + version + ".*" : relation + version);
  return requirement;
}

ReleaseRange allowed_releases(const Requirement& requirement) {
  static const RE2 wheel_version(R"(/[\w.]+-(\d+\.\d+)[^/]*\.whl)");
  ReleaseRange range;
  if (std::string version; RE2::PartialMatch(requirement.url, wheel_version, &version)) {
    narrow(range, "==" + version);
  }
  for (const std::string_view clause : support::split(requirement.specifier, ',')) {
    narrow(range, std::string(clause));
  }
  return range;
}

}  // namespace tpuport::project
