#pragma once

#include <expected>
#include <filesystem>
#include <optional>
#include <string>

#include <string_view>
#include "env/stack.hpp"

namespace tpuport::env {

/// A Python that has a stack installed.
struct Interpreter {
  /// Absolute. Symbolic links are not resolved, since that would leave the virtual environment.
  std::filesystem::path path;
  /// Such as "Python 3.11.7, torch 2.9.0, torch_xla 2.9.0".
  std::string description;
};

std::filesystem::path python_in(const std::filesystem::path& environment);

/// The value of an option: a path, a name in PATH or an environment's folder. Throws if it is none.
std::filesystem::path python_named(std::string_view option, const std::string& name);

/// Asks a Python what it has, without importing the frameworks. Gives the reason if it does not
/// suit.
std::expected<Interpreter, std::string> inspect(const std::filesystem::path& python, Stack stack);

/// `requested` (a path, a name in PATH or an environment's folder), which must suit; else the
/// first that suits of the active environment, the project's .venv, the Python in PATH, and those
/// that `tpuport env` built. Throws an error that offers `tpuport env` if there is none.
Interpreter find_interpreter(const std::optional<std::string>& requested,
                             const std::filesystem::path& project_root,
                             Stack stack = Stack::torch_xla);

}  // namespace tpuport::env
