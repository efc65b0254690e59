#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mcp/message.hpp"
#include "mcp/settings.hpp"

namespace tpuport::mcp {

/// Hides what looks like a credential, and the values that are known to be one: those of the
/// variables that a run may take along, and of any with a name like TOKEN, here or in `.env`.
class Mask {
 public:
  explicit Mask(const Settings& settings);

  [[nodiscard]] std::string operator()(std::string_view text) const;
  /// Every string in it.
  void apply(Json& value) const;

 private:
  /// Longest first, as one may hold another.
  std::vector<std::string> values_;
};

}  // namespace tpuport::mcp
