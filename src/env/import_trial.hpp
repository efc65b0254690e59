#pragma once

// Releases that satisfy each other's declared limits may still not import together.

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "env/stack.hpp"

namespace tpuport::env {

struct ImportFailure {
  /// Dotted.
  std::string name;
  /// Such as "ImportError: cannot import name 'x'".
  std::string error;
  /// The top-level module that was not found, if that is why.
  std::string missing;
  /// The distributions on the way, from the one at which it failed to the one that was imported.
  std::vector<std::string> suspects;
};

/// Imports the stack, then the dotted `names` that the interpreter has packages for.
std::vector<ImportFailure> try_imports(const std::filesystem::path& python, Stack stack,
                                       const std::set<std::string>& names);

}  // namespace tpuport::env
