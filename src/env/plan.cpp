#include "env/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "env/choice.hpp"
#include "env/recipe.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

using project::Requirement;

/// Before this release, JAX's libtpu came from an index of its own.
constexpr project::Release kFirstJaxWithLibtpu = {0, 5};

/// The first releases with wheels for Python 3.10, the oldest that any stack runs on. Earlier ones
/// would be built from source, and no longer can be.
constexpr std::string_view kOldestWithWheels =
    "h5py==3.6 matplotlib==3.5 numba==0.55 numpy==1.21 pandas==1.3 pillow==8.3 "
    "scikit-image==0.19 scikit-learn==1.0 scipy==1.7";

/// The line for this distribution in one of a recipe's lists.
std::optional<Requirement> find_in(std::string_view requirements, std::string_view name) {
  for (const std::string_view line : support::split_words(requirements)) {
    if (auto found = project::parse_pip_requirement(line); found->name == name) return found;
  }
  return std::nullopt;
}

bool needs_jax(std::string_view name) {
  return project::framework_installed_as(name) == project::Framework::jax;
}

bool has_gpu_extra(const Requirement& requirement) {
  return requirement.extras.contains("cuda") || requirement.extras.contains("gpu");
}

/// conda's packages are not all Python's, and one of the same name in pip's index may be a
/// stranger's.
bool is_known_to_pip(const Requirement& requirement) {
  return !requirement.from_conda || project::is_well_known(requirement.name);
}

std::optional<std::string> reason_to_leave_out(const Requirement& requirement, Stack stack) {
  if (project::gpu_package_installed_as(requirement.name) != nullptr)
    return "left out: it needs CUDA";
  if (!is_known_to_pip(requirement))
    return "left out: a conda package; add its pip name with --with";
  if (stack == Stack::vllm && requirement.name == "vllm")
    return "left out: vllm-tpu takes its place";
  if (find_in(recipe_of(stack).excludes, requirement.name) ||
      (local_stack(stack) != Stack::jax && needs_jax(requirement.name)))
    return fmt::format("left out: it cannot share an environment with {}", stack_name(stack));
  return std::nullopt;
}

bool is_too_old(const Requirement& requirement) {
  const auto oldest = find_in(kOldestWithWheels, requirement.name);
  return oldest &&
         project::allowed_releases(requirement).highest < project::allowed_releases(*oldest).lowest;
}

/// Whether the project's limits on the release give way to the stack's.
bool is_overruled(const Requirement& requirement, Stack stack, bool has_tpu) {
  if (find_in(recipe_of(stack).decides, requirement.name)) return true;
  return has_tpu && support::is_one_of(requirement.name, {"jax", "jaxlib"}) &&
         project::allowed_releases(requirement).highest < kFirstJaxWithLibtpu;
}

/// The requirement as it can be installed beside the stack.
Requirement adapted(Requirement requirement, Stack stack, const PlanOptions& options) {
  if (auto pin = find_in(recipe_of(stack).pins, requirement.name)) return *pin;
  if (has_gpu_extra(requirement)) requirement.extras.clear();
  if (is_overruled(requirement, stack, options.tpu)) {
    const auto own = find_in(recipe_of(stack).packages, requirement.name);
    return {.name = requirement.name,
            .extras = requirement.extras,
            .specifier = own ? own->specifier : ""};
  }
  // A local version, as in "2.1.0+cu118", names a CUDA build.
  requirement.specifier = requirement.specifier.substr(0, requirement.specifier.find('+'));
  if (options.unpinned || is_too_old(requirement)) requirement.specifier.clear();
  return requirement;
}

bool is_in_the_way(const Requirement& requirement, Stack stack) {
  if (project::gpu_package_installed_as(requirement.name) != nullptr) return true;
  if (stack == Stack::vllm && requirement.name == "vllm") return true;
  if (local_stack(stack) == Stack::jax && needs_jax(requirement.name))
    return has_gpu_extra(requirement) || requirement.specifier.contains("+cuda");
  const auto pin = find_in(recipe_of(stack).pins, requirement.name);
  if (!pin) return is_too_old(requirement);
  const project::Release release = project::allowed_releases(*pin).lowest;
  const project::ReleaseRange allowed = project::allowed_releases(requirement);
  return release < allowed.lowest || allowed.highest < release;
}

std::vector<Requirement> wanted(const Needs& needs) {
  std::vector<Requirement> requirements = needs.declared;
  for (const std::string& name : needs.imported) {
    // opencv-python and opencv-python-headless provide one module.
    const auto provides = [&](const Requirement& declared) {
      return declared.name == name || name == declared.name + "-headless";
    };
    if (std::ranges::none_of(needs.declared, provides)) requirements.push_back({.name = name});
  }
  return requirements;
}

}  // namespace

Plan make_plan(const Needs& needs, const PlanOptions& options) {
  Plan plan = {.stack = options.stack.value_or(stack_of(needs))};
  const Recipe& recipe = recipe_of(plan.stack);
  std::set<std::string> packages;
  for (const std::string_view line : support::split_words(recipe.packages))
    packages.insert(options.tpu ? std::string(line) : support::replace_all(line, "[tpu]", ""));
  for (const std::string_view pin : support::split_words(recipe.pins))
    plan.constraints.emplace_back(pin);

  std::set<std::string> seen;
  for (const Requirement& requirement : wanted(needs)) {
    const std::string written = requirement.to_pip();
    if (!seen.insert(written).second) continue;
    if (auto reason = reason_to_leave_out(requirement, plan.stack)) {
      plan.departures.push_back(
          {written, std::move(*reason), is_in_the_way(requirement, plan.stack)});
      continue;
    }
    const std::string line = adapted(requirement, plan.stack, options).to_pip();
    const bool asks_for_any =
        written == requirement.name + requirement.extras && !has_gpu_extra(requirement);
    if (line != written && !asks_for_any) {
      const std::string_view why =
          is_too_old(requirement) ? ": that release needs a Python before 3.10" : "";
      plan.departures.push_back({written, fmt::format("installed as {}{}", line, why),
                                 is_in_the_way(requirement, plan.stack)});
    }
    packages.insert(line);
  }
  plan.packages.assign(packages.begin(), packages.end());
  return plan;
}

}  // namespace tpuport::env
