#include "env/interpreter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "env/cache.hpp"
#include "env/recipe.hpp"
#include "project/packages.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOffer =
    "Run `tpuport env` to build an environment for this project, or name one with --python.";

constexpr const char* kReportVersions = R"py(
import sys
sys.path = [folder for folder in sys.path if folder]
import json, platform
from importlib import metadata
versions = {"python": platform.python_version()}
for name in sys.argv[1:]:
    try:
        versions[name] = metadata.version(name)
    except metadata.PackageNotFoundError:
        pass
print(json.dumps(versions))
)py";

std::vector<fs::path> candidates(const fs::path& root, Stack stack) {
  std::vector<fs::path> pythons;
  const auto add = [&](const fs::path& name) {
    const auto python = support::find_program(name.native());
    if (python && std::ranges::count(pythons, *python) == 0) pythons.push_back(*python);
  };
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto active = support::environment_variable(variable)) add(python_in(*active));
  }
  add(python_in(root / ".venv"));
  add("python3");
  for (const fs::path& environment : remembered(stack, root)) add(python_in(environment));
  if (stack != Stack::jax) return pythons;
  for (const Stack on_jax : {Stack::keras, Stack::colabfold}) {
    for (const fs::path& environment : remembered(on_jax, root)) add(python_in(environment));
  }
  return pythons;
}

Interpreter requested_interpreter(const std::string& name, Stack stack) {
  auto interpreter = inspect(python_named("--python", name), stack);
  if (!interpreter) {
    throw support::Error(fmt::format("{} {}", name, interpreter.error()), std::string(kOffer));
  }
  return std::move(*interpreter);
}

}  // namespace

fs::path python_in(const fs::path& environment) {
  return environment / "bin/python";
}

fs::path python_named(std::string_view option, const std::string& name) {
  auto python = support::find_program(python_in(name).native());
  if (!python) python = support::find_program(name);
  if (python) return support::absolute_path(*python);
  throw support::Error(fmt::format("{} {} is not a program or an environment", option, name),
                       "Name an interpreter, such as .venv/bin/python.");
}

std::expected<Interpreter, std::string> inspect(const fs::path& python, Stack stack) {
  const auto needed = support::split_words(recipe_of(stack).installed);
  std::vector<std::string> arguments = {python, "-c", kReportVersions};
  arguments.insert(arguments.end(), needed.begin(), needed.end());
  const support::Outcome outcome =
      support::run({.arguments = std::move(arguments), .time_limit = std::chrono::minutes(1)});
  const auto lines = support::split_lines(outcome.output);
  const auto versions = nlohmann::json::parse(lines.empty() ? "" : lines.back(), nullptr, false);
  if (!outcome.succeeded() || !versions.contains("python")) {
    return std::unexpected("is not a working Python of version 3.8 or later");
  }

  std::string description = "Python " + versions.value("python", "");
  for (const std::string_view name : needed) {
    if (!versions.contains(name)) return std::unexpected(fmt::format("has no {}", name));
    description += fmt::format(", {} {}", name, versions.value(name, ""));
  }
  if (stack == Stack::torch_xla && project::release_of(versions.value("torch", "")) !=
                                       project::release_of(versions.value("torch_xla", ""))) {
    return std::unexpected(
        fmt::format("has torch and torch_xla of different releases ({})", description));
  }
  return Interpreter{support::absolute_path(python), std::move(description)};
}

Interpreter find_interpreter(const std::optional<std::string>& requested,
                             const fs::path& project_root, Stack stack) {
  if (requested) return requested_interpreter(*requested, stack);
  std::string cause = fmt::format("no Python with {} was found", stack_name(stack));
  for (const fs::path& python : candidates(project_root, stack)) {
    auto interpreter = inspect(python, stack);
    if (interpreter) return std::move(*interpreter);
    cause += fmt::format("\n  {} {}", python.string(), interpreter.error());
  }
  throw support::Error(cause, std::string(kOffer));
}

}  // namespace tpuport::env
