#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/html.hpp"

namespace tpuport::report {

struct Series {
  std::string name;
  /// The page's style sheet draws "main" and "other".
  std::string_view style;
  /// For each step. One that is missing or not finite leaves a gap.
  std::vector<std::optional<double>> values;
};

struct Plot {
  enum class Scale : std::uint8_t { linear, from_zero, logarithmic };

  std::string title;
  Scale scale = Scale::linear;
  std::vector<Series> series;
};

/// A figure with a line for each series, over the steps. Nothing if there is no value to draw.
Html draw(const Plot& plot);

}  // namespace tpuport::report
