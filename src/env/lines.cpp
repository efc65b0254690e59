#include "env/lines.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "project/manifests.hpp"
#include "project/secrets.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;

std::string from_root(const fs::path& path, const fs::path& root) {
  const std::string relative = path.lexically_relative(root).generic_string();
  if (relative == "..") return "../";
  return relative.starts_with("../") ? relative : "./" + relative;
}

}  // namespace

Line parse_line(std::string_view text) {
  static const RE2 parts(
      R"((.*?) ?((?:--index (?:([\w.-]+)=)?|--find-links )(.*?))(?: --(?:index|find-links) .*)?)");
  Line line;
  if (!RE2::FullMatch(std::string(text), parts, &line.requirement, &line.index, &line.index_name,
                      &line.place))
    return {.requirement = std::string(text)};
  line.is_flat = line.index.starts_with("--find-links");
  return line;
}

std::string line_of(project::Requirement requirement, const fs::path& root) {
  if (requirement.is_local()) requirement.url = from_root(requirement.url, root);
  std::string indexes;
  for (std::string_view rest = requirement.index; !rest.empty();) {
    const Line one = parse_line(rest);
    if (one.index.empty()) break;
    const bool is_folder = one.is_flat && one.place.starts_with('/');
    indexes += " " + (is_folder ? "--find-links " + from_root(one.place, root) : one.index);
    rest.remove_prefix(rest.find(one.index) + one.index.size());
  }
  if (!requirement.url.empty()) indexes.clear();
  return std::string(support::trim(requirement.to_pip() + indexes));
}

std::string exclusion_of(std::string_view name) {
  return fmt::format("{}{} ; sys_platform == 'never'", kOverride, name);
}

std::string name_in(std::string_view line) {
  const auto entries = project::requirements_in_pip_line(parse_line(line).requirement, 0);
  return entries.empty() ? "" : entries[0].name;
}

std::optional<std::string> local_path_in(std::string_view line) {
  static const RE2 local(R"((?:^|^-e |@ |--find-links )(\.\.?/[^\[;]*?)(?:\[| ;| --|$))");
  std::string path;
  return RE2::PartialMatch(std::string(line), local, &path) ? std::optional(path) : std::nullopt;
}

bool holds_credential(const std::string& line) {
  static const RE2 password(R"(https?://[^/\s:]*:[^/\s$]+@)");
  return RE2::PartialMatch(line, password) || !project::find_secrets(line).empty();
}

std::string without_credentials(std::string text) {
  static const RE2 user(R"((https?://)[^/\s]*@)");
  RE2::GlobalReplace(&text, user, R"(\1)");
  return text;
}

bool is_public_index(std::string_view index) {
  static const RE2 host(R"(://pypi\.(?:python\.)?org(?:/|$))");
  return RE2::PartialMatch(std::string(index), host);
}

bool is_gpu_index(std::string_view index) {
  // By its publisher, or as a mirror of PyTorch's. A lab's own index may have "cu118" in its path
  // too, and without it the lab's names would be asked of the public one.
  static const RE2 place(
      R"(://(?:[^/\s]*[.@])?(?:pytorch\.org|nvidia\.com|pyg\.org|pytorch-geometric\.com|dgl\.ai|)"
      R"(openmmlab\.com|flashinfer\.ai|repo\.radeon\.com)(?:/|$)|)"
      R"(://storage\.googleapis\.com/(?:jax|libtpu)-releases|://\S*/pytorch(?:-wheels|/whl)/)");
  return RE2::PartialMatch(std::string(index), place);
}

}  // namespace tpuport::env
