#include "report/plot.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tpuport::report {
namespace {

using Scale = Plot::Scale;

// The area within the axes, in a picture of 320 by 200.
constexpr double kLeft = 46;
constexpr double kRight = 310;
constexpr double kTop = 10;
constexpr double kBottom = 166;
constexpr int kTicks = 4;

/// The least of 1, 2, 5, 10, 20, ... (or 0.1, 0.2, ...) that is at least `gap`.
double round_gap(double gap) {
  const double power = std::pow(10, std::floor(std::log10(gap)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= gap) return factor * power;
  }
  return 10 * power;
}

/// Where a value lies on the scale, if it can be drawn.
std::optional<double> level_of(std::optional<double> value, Scale scale) {
  if (value && scale == Scale::logarithmic) value = std::log10(*value);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

class Canvas {
 public:
  explicit Canvas(const Plot& plot) : scale_(plot.scale) {
    for (const Series& series : plot.series) {
      steps_ = std::max(steps_, series.values.size());
      for (const auto& value : series.values) {
        if (const auto level = level_of(value, scale_)) {
          low_ = std::min(low_, *level);
          high_ = std::max(high_, *level);
        }
      }
    }
    if (!empty()) round_limits();
  }

  [[nodiscard]] bool empty() const { return low_ > high_; }

  [[nodiscard]] Html axes() const {
    Html parts;
    for (int tick = 0; low_ + (tick - 0.5) * gap_ < high_; ++tick) {
      const double level = gap_ * std::round(low_ / gap_ + tick) + 0.0;  // Not -0.
      parts += Html(R"(<path class="grid" d="M{0} {2:.1f}H{1}"/>)"
                    R"(<text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:.5g}</text>)",
                    kLeft, kRight, y(level), kLeft - 6,
                    scale_ == Scale::logarithmic ? std::pow(10, level) : level);
    }
    const auto gap = static_cast<std::size_t>(
        round_gap(std::max(1.0, static_cast<double>(steps_) / (kTicks + 1))));
    for (std::size_t step = 1; step <= steps_; step += gap - step % gap) {
      parts += Html(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(step),
                    kBottom + 16, step);
    }
    parts += Html(R"(<text x="{}" y="{}" text-anchor="middle">step</text>)", (kLeft + kRight) / 2,
                  kBottom + 31);
    return parts;
  }

  [[nodiscard]] Html line(const Series& series) const {
    Html path;
    bool is_joined = false;
    for (std::size_t i = 0; i < series.values.size(); ++i) {
      const auto level = level_of(series.values[i], scale_);
      // A line of no length shows a lone point as a dot.
      if (level) path += Html("{}{:.1f} {:.1f}h0", is_joined ? "L" : "M", x(i + 1), y(*level));
      is_joined = level.has_value();
    }
    return path.empty() ? path : Html(R"(<path class="line {}" d="{}"/>)", series.style, path);
  }

 private:
  void round_limits() {
    if (scale_ == Scale::from_zero) low_ = 0;
    // Counts, and powers of ten, have no ticks between whole numbers.
    const double least = scale_ == Scale::linear ? std::max(std::abs(high_) * 1e-4, 1e-30) : 1;
    gap_ = round_gap(std::max((high_ - low_) / kTicks, least));
    low_ = gap_ * std::floor(low_ / gap_);
    high_ = std::max(gap_ * std::ceil(high_ / gap_), low_ + gap_);
  }

  [[nodiscard]] double x(std::size_t step) const {
    return std::lerp(
        kLeft, kRight,
        static_cast<double>(step - 1) / std::max(1.0, static_cast<double>(steps_) - 1));
  }
  [[nodiscard]] double y(double level) const {
    return std::lerp(kBottom, kTop, (level - low_) / (high_ - low_));
  }

  Scale scale_;
  std::size_t steps_ = 0;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  double gap_ = 1;
};

}  // namespace

Html draw(const Plot& plot) {
  const Canvas canvas(plot);
  if (canvas.empty()) return {};
  Html lines;
  Html legend;
  for (const Series& series : plot.series) {
    const Html line = canvas.line(series);
    if (line.empty()) continue;
    lines += line;
    legend += Html(R"(<span><i class="key {}"></i>{}</span>)", series.style, series.name);
  }
  return Html(R"(<figure><figcaption>{0}</figcaption>)"
              R"(<svg viewBox="0 0 320 200" role="img" aria-label="{0}">{1}{2}</svg>)"
              R"(<p class="legend">{3}</p></figure>)"
              "\n",
              plot.title, canvas.axes(), lines, legend);
}

}  // namespace tpuport::report
