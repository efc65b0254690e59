#pragma once

#include <cstddef>
#include <vector>

#include "commands/port.hpp"
#include "commands/verify.hpp"
#include "support/progress.hpp"

namespace tpuport::commands {

/// One `verify`, and the fixes that were made just before it.
struct Round {
  std::vector<finding::Finding> fixes;
  verify::Result proof;
  /// False if the fixes were taken back, because the numbers did not agree with them.
  bool kept = true;
};

struct ProvedPort {
  /// All the rounds that were kept, as one port.
  PortResult port;
  /// The first has the fixes that the source alone justifies.
  std::vector<Round> rounds;

  /// Of the files as they now are.
  [[nodiscard]] const verify::Result& proof() const;
};

/// Ports and verifies, then makes the fixes that the run justifies, until there are none.
ProvedPort port_and_verify(PortRequest request, const VerifyOptions& options,
                           const support::Progress& progress);

}  // namespace tpuport::commands
