#include <fmt/format.h>
#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "project/manifests.hpp"
#include "support/error.hpp"

namespace tpuport::project {
namespace {

void add_pip_entries(Requirements& list, const YAML::Node& entries) {
  if (!entries || !entries.IsSequence()) return;
  for (const auto& entry : entries) {
    if (!entry.IsScalar()) continue;
    for (Requirement& one : requirements_in_pip_line(entry.Scalar(), entry.Mark().line + 1)) {
      // conda's own documents write "-r file:requirements.txt".
      one.url = path_of_url(one.url);
      list.push_back(std::move(one));
    }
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
    for (const auto& entry : dependencies) {
      if (entry.IsScalar())
        add_requirement(list, parse_conda_requirement(entry.Scalar()), entry.Mark().line + 1);
      if (entry.IsMap()) add_pip_entries(list, entry["pip"]);
    }
  } catch (const YAML::Exception& error) {
    throw support::Error(
        fmt::format("line {} is not valid YAML: {}", error.mark.line + 1, error.msg),
        "Correct that line.");
  }
  return list;
}

}  // namespace tpuport::project
