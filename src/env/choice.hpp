#pragma once

// Which stack a script or a project needs.

#include <filesystem>
#include <string>

#include "env/needs.hpp"
#include "env/stack.hpp"

namespace tpuport::env {

/// Goes by what the script imports, also through the project's own modules; if that names no
/// framework, by the project. `target` is a script or notebook, or a module's name.
Stack stack_of(const std::string& target, bool is_module, const std::filesystem::path& root);

/// The same, for running the script without a TPU. Throws if it is one that cannot be.
Stack stack_to_trace(const std::string& target, bool is_module, const std::filesystem::path& root);

/// For a whole project. One that has both PyTorch and JAX counts as PyTorch's.
Stack stack_of(const Needs& needs);

}  // namespace tpuport::env
