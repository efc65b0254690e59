#include "fit/result.hpp"

#include <algorithm>
#include <limits>

namespace tpuport::fit {

const ChipFit* Result::best() const {
  const Prices prices;
  const auto price = [&](const ChipFit& fit) {
    const auto listed = prices.of(fit.chip_count > 1 ? fit.slice() : smallest_slice(*fit.chip),
                                  Provisioning::on_demand);
    return listed && runs(fit.verdict) ? listed->per_hour : std::numeric_limits<double>::infinity();
  };
  const auto cheapest = std::ranges::min_element(chips, {}, price);
  return cheapest != chips.end() && runs(cheapest->verdict) ? &*cheapest : nullptr;
}

bool Result::is_inconclusive() const {
  return obstacle ||
         (best() == nullptr && std::ranges::count(chips, Verdict::unknown, &ChipFit::verdict) > 0);
}

}  // namespace tpuport::fit
