#include "env/choice.hpp"

#include <algorithm>
#include <optional>

#include "env/imports.hpp"
#include "project/packages.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

using project::Framework;

bool has_any(const Modules& modules, std::string_view names) {
  return std::ranges::any_of(
      modules, [&](const std::string& module) { return project::is_in_modules(module, names); });
}

bool has_any(const Modules& modules, Framework framework) {
  return std::ranges::any_of(modules, [&](const std::string& module) {
    return project::framework_imported_as(module) == framework ||
           project::framework_installed_as(project::normalize_name(module)) == framework;
  });
}

/// The more particular comes first: vLLM brings torch, and Keras and ColabFold bring JAX.
std::optional<Stack> decide(const Modules& modules, bool has_torch_model) {
  if (has_any(modules, "torch_xla")) return Stack::torch_xla;
  if (has_any(modules, "torch_tpu")) return Stack::torch_tpu;
  if (has_any(modules, "vllm vllm_tpu")) return Stack::vllm;
  if (has_any(modules, "colabfold")) return Stack::colabfold;
  if (has_torch_model) return Stack::torch_xla;
  if (has_any(modules, Framework::keras)) return Stack::keras;
  if (has_any(modules, Framework::jax)) return Stack::jax;
  if (has_any(modules, Framework::torch)) return Stack::torch_xla;
  return std::nullopt;
}

}  // namespace

Stack stack_of(const std::string& target, bool is_module, const std::filesystem::path& root) {
  const Reach reach = imports_of(target, is_module, root);
  const auto decide_by = [&](const Modules& modules) {
    // A model in Flax may still have its images resized by torch.nn.functional.
    return decide(modules, reach.possible.contains(kTorchLayers) && modules.contains("torch") &&
                               !has_any(modules, "flax optax equinox haiku"));
  };
  // PyTorch without a layer may only load the data of a program that imports JAX later, as one does
  // that must first set a variable.
  auto stack = decide_by(reach.certain);
  if (!stack || (stack == Stack::torch_xla && !reach.possible.contains(kTorchLayers) &&
                 !has_any(reach.certain, "torch_xla lightning pytorch_lightning accelerate")))
    stack = decide_by(reach.possible);
  if (stack) return *stack;
  const std::filesystem::path folder =
      is_module ? std::filesystem::current_path() : support::absolute_path(target).parent_path();
  return stack_of(read_needs(folder, root, {}));
}

Stack stack_to_trace(const std::string& target, bool is_module, const std::filesystem::path& root) {
  const Stack stack = stack_of(target, is_module, root);
  if (stack == Stack::vllm) {
    throw support::Error(target + " uses vLLM, whose TPU build runs nowhere but on a TPU",
                         "Size the model with `tpuport fit --model NAME`, then use `tpuport run`.");
  }
  return stack == Stack::torch_tpu ? local_stack(stack) : stack;
}

Stack stack_of(const Needs& needs) {
  Modules names = needs.modules;
  for (const project::Requirement& requirement : needs.declared)
    names.insert(support::replace_all(requirement.name, "-", "_"));
  // A project that trains may also have a script that serves the result.
  if (names.contains(kTorchLayers))
    std::erase_if(names, [](auto& name) { return name.starts_with("vllm"); });
  return decide(names, names.contains("torch")).value_or(Stack::torch_xla);
}

}  // namespace tpuport::env
