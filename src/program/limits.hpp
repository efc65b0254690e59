#pragma once

// Where the analysis stops being exact, so that generated code cannot make it take for ever.

#include <cstddef>

namespace tpuport::program {

/// If more assignments than this come into question for one use, any to its variable may reach it.
inline constexpr std::size_t kMaxOrderedBindings = 200;
/// A class inherits from no more classes than this.
inline constexpr std::size_t kMaxLineage = 200;

}  // namespace tpuport::program
