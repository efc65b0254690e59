#pragma once

// Where the analysis stops being exact, so that generated code cannot make it take for ever.

#include <cstddef>

namespace tpuport::program {

/// Past this many assignments to one variable, each of them may reach each use.
inline constexpr std::size_t kMaxOrderedBindings = 200;
/// A class inherits from no more classes than this.
inline constexpr std::size_t kMaxLineage = 200;

}  // namespace tpuport::program
