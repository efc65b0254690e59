#pragma once

// Which files compute with JAX or Keras, and not with PyTorch.

#include "program/imports.hpp"

namespace tpuport::program {

class Program;

struct JaxFiles {
  /// Those that use JAX or a library on it, Keras included, and all that import them.
  FileSet all;
  /// Those of them that lead to Keras.
  FileSet keras;
};

/// A file that leads to a PyTorch model is left out. One that only borrows its loaders is not.
JaxFiles search_for_jax_files(const Program& program);
/// The same, as the program remembers it.
JaxFiles find_jax_files(const Program& program);

}  // namespace tpuport::program
