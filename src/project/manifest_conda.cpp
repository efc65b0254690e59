#include <fmt/format.h>
#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "project/manifests.hpp"
#include "support/error.hpp"

namespace tpuport::project {
namespace {

void add_entries(Requirements& list, const YAML::Node& entries, auto parse) {
  if (!entries || !entries.IsSequence()) return;
  for (const auto& entry : entries) {
    if (entry.IsScalar()) add_requirement(list, parse(entry.Scalar()), entry.Mark().line + 1);
  }
}

}  // namespace

Requirements requirements_in_conda_environment(const std::string& text) {
  // Other YAML is not parsed at all: much of it is templates, which are not valid.
  static const RE2 key(R"((?m)^["']?dependencies["']?\s*:)");
  if (!RE2::PartialMatch(text, key)) return {};
  require_manifest_size(text);
  Requirements list;
  try {
    const YAML::Node document = YAML::Load(text);
    const YAML::Node dependencies = document["dependencies"];
    if (!dependencies || !dependencies.IsSequence()) return {};
    add_entries(list, dependencies, parse_conda_requirement);
    for (const auto& entry : dependencies) {
      if (entry.IsMap()) add_entries(list, entry["pip"], parse_pip_requirement);
    }
  } catch (const YAML::Exception& error) {
    throw support::Error(
        fmt::format("line {} is not valid YAML: {}", error.mark.line + 1, error.msg),
        "Correct that line.");
  }
  return list;
}

}  // namespace tpuport::project
