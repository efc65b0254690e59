#pragma once

// What each stack is made of. bench/resolve_stacks.py checks that every one of these resolves.

#include <string_view>

#include "env/stack.hpp"

namespace tpuport::env {

/// Each list is separated by spaces.
struct Recipe {
  /// Requirements. The extra [tpu] brings libtpu, and is left off where there is no chip.
  std::string_view packages;
  /// Versions to use if something asks for the package.
  std::string_view pins;
  /// Distributions of which the stack needs a release of its own choice.
  std::string_view decides;
  /// Distributions that cannot be installed beside it.
  std::string_view excludes;
  /// What an interpreter must have, by the names in its metadata.
  std::string_view installed;
  /// The Pythons for which there are wheels.
  std::string_view python;
};

const Recipe& recipe_of(Stack stack);

}  // namespace tpuport::env
