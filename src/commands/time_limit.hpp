#pragma once

#include <fmt/format.h>

#include <chrono>

#include "support/error.hpp"

namespace tpuport::commands {

/// The value of --time-limit. Throws if it is not a sensible one.
inline std::chrono::milliseconds time_limit_of(double seconds) {
  constexpr double kLongest = 86'400;
  if (!(seconds > 0 && seconds <= kLongest)) {
    throw support::Error(fmt::format("--time-limit is {}", seconds),
                         fmt::format("Give a number of seconds above 0, up to {}.", kLongest));
  }
  const std::chrono::duration<double> limit(seconds);
  return std::chrono::ceil<std::chrono::milliseconds>(limit);
}

}  // namespace tpuport::commands
