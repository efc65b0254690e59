#include "env/own_package.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "project/packages.hpp"
#include "project/text_file.hpp"
#include "project/toml.hpp"
#include "support/error.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;

std::string text_of(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent) ? project::read_text(file) : "";
}

}  // namespace

std::optional<std::string> package_built_in(const fs::path& folder) {
  static const RE2 in_cfg(R"((?m)^\[metadata\].*\n(?:(?:[^\[\n].*)?\n)*?name\s*[=:]\s*([\w.-]+))");
  static const RE2 in_call(R"((?s)\bsetup\((?:[^()]|\([^()]*\))*?\bname\s*=\s*["']([\w.-]+)["'])");
  static const RE2 in_variable(R"((?mi)^(?:\w*(?:package|project)_)?name\s*=\s*["']([\w.-]+)["'])");
  try {
    const toml::table document = project::parse_toml(text_of(folder / "pyproject.toml"));
    std::string name = document["project"]["name"].value_or(
        document["tool"]["poetry"]["name"].value_or(std::string()));
    const std::string script = text_of(folder / "setup.py");
    if (!name.empty() || RE2::PartialMatch(text_of(folder / "setup.cfg"), in_cfg, &name) ||
        RE2::PartialMatch(script, in_call, &name) ||
        RE2::PartialMatch(script, in_variable, &name) || script.contains("setup("))
      return project::normalize_name(name);
  } catch (const support::Error&) {
    return std::nullopt;  // It may be a template, or a test's input.
  }
  return std::nullopt;
}

std::vector<fs::path> own_import_folders(const Reach& reach) {
  std::vector<fs::path> folders;
  for (const auto& [folder, modules] : reach.off_path) {
    auto name = package_built_in(folder);
    if (!name && folder.filename() == "src") name = package_built_in(folder.parent_path());
    // A folder named `datasets` must not hide the library.
    const auto is_own = [&](const std::string& module) {
      return !project::distribution_of(module) || project::normalize_name(module) == name;
    };
    if (name && std::ranges::any_of(modules, is_own)) folders.push_back(folder);
  }
  return folders;
}

}  // namespace tpuport::env
