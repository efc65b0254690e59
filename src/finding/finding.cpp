#include "finding/finding.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace tpuport::finding {

std::optional<Fix> as_stated_by(const Rule& rule, std::optional<Fix> fix) {
  if (!fix) return fix;
  if (rule.fixes == Fixes::none || (rule.fixes == Fixes::safe && fix->safety == Safety::unsafe)) {
    throw support::Error(fmt::format("{} made a fix whose safety it does not state", rule.code),
                         "This is a fault in tpuport: please report it. Nothing was written.");
  }
  if (rule.fixes == Fixes::unsafe) fix->safety = Safety::unsafe;
  return fix;
}

}  // namespace tpuport::finding
