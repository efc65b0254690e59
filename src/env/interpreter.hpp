#pragma once

#include <expected>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "env/stack.hpp"

namespace tpuport::env {

/// What an interpreter has.
struct Installed {
  /// Such as "3.12", and "3.12.1".
  std::string python;
  std::string full_python;
  /// By the normalised name of each distribution.
  std::map<std::string, std::string> versions;
  /// The lines beyond the project's own that `tpuport env` built it with.
  std::vector<std::string> added;
};

/// A Python that has a stack installed.
struct Interpreter {
  /// Absolute. Symbolic links are not resolved, since that would leave the virtual environment.
  std::filesystem::path path;
  /// Such as "Python 3.11.7, torch 2.9.0, torch_xla 2.9.0".
  std::string description;
  Installed installed;
};

std::filesystem::path python_in(const std::filesystem::path& environment);

/// Holds `Installed::added`, one a line.
std::filesystem::path added_packages_file(const std::filesystem::path& python);

/// None if it is not a working Python.
std::optional<Installed> installed_in(const std::filesystem::path& python);

/// The value of an option: a path, a name in PATH or an environment's folder. Throws if it is none.
std::filesystem::path python_named(std::string_view option, const std::string& name);

/// Asks a Python what it has, without importing the frameworks. Gives the reason if it does not
/// suit.
std::expected<Interpreter, std::string> inspect(const std::filesystem::path& python, Stack stack);

/// `requested` (a path, a name in PATH or an environment's folder), which must suit; else the
/// first that suits of the active environment, the project's .venv, the Python in PATH, and those
/// that `tpuport env` built; of those for other projects, only one that meets this project's
/// requirements. Throws an error that offers `tpuport env` if there is none.
Interpreter find_interpreter(const std::optional<std::string>& requested,
                             const std::filesystem::path& project_root,
                             Stack stack = Stack::torch_xla);

}  // namespace tpuport::env
