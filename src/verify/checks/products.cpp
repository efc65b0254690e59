#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "verify/checks.hpp"

namespace tpuport::verify {
namespace {

constexpr double kMuch = 0.05;

}  // namespace

std::optional<double> largest_move(const Trace& follower, Quantity quantity) {
  double size = 0;
  double error = 0;
  // Against the largest, since a loss may be near zero by chance.
  for (const Point& point : follower.points()) {
    double sizes = 0;
    double errors = 0;
    for (const Distance& distance : point.distances) {
      if (follower.value_of(distance).quantity != quantity ||
          distance.pairing != Distance::Pairing::paired)
        continue;
      sizes = std::hypot(sizes, distance.size);
      errors = std::hypot(errors, distance.error);
    }
    size = std::max(size, sizes);
    error = std::max(error, errors);
    if (sizes > 0 && point.interval + 1 >= kWarmUpSteps) break;
  }
  return size > 0 ? std::optional(error / size) : std::nullopt;
}

void check_products(const Evidence& evidence, Result& result) {
  if (evidence.on_tpu) return;
  const Event* asked = evidence.as_is.trace.first(Kind::products);
  if (asked != nullptr && asked->name == "highest") {
    result.needs_tpu.emplace_back(
        "its float32 products at the highest precision, which the script asks for");
    return;
  }
  const Trace& rounded = evidence.rounded.trace;
  const bool trains = rounded.first(Kind::backward) != nullptr;
  const auto move = largest_move(rounded, trains ? Quantity::loss : Quantity::output);
  std::string effect = "the effect of a TPU's default float32 products, which round to bfloat16";
  if (move && *move > 0) {
    const std::string_view subject = trains ? "the loss" : "the outputs";
    effect += fmt::format(". Modelled on the CPU, they move {} by {:.0e}", subject, *move);
    if (const auto gradients = largest_move(rounded, Quantity::gradient))
      effect += fmt::format(" and the gradients by {:.0e}", *gradients);
    if (*move > kMuch) {
      const Event* pass = evidence.as_is.trace.first(trains ? Kind::backward : Kind::forward);
      result.warnings.push_back(
          fault(kWrongPrecision, evidence.as_is.trace, pass == nullptr ? 0 : pass->at,
                fmt::format("a TPU rounds the operands of float32 products to bfloat16, which "
                            "moves {} by {:.0f}%",
                            subject, 100 * *move),
                evidence.is_jax
                    ? "Call `jax.config.update(\"jax_default_matmul_precision\", \"highest\")` at "
                      "the start."
                    : "Call `torch.set_float32_matmul_precision(\"highest\")` at the start."));
    }
  }
  result.needs_tpu.push_back(effect);
}

}  // namespace tpuport::verify
