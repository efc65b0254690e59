#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tpuport::commands {

/// What the latest `verify` in the working directory ran. It is kept in the user's cache, so the
/// project gains no file, and it may be missing at any time.
struct LastProof {
  std::vector<std::string> script_line;
  std::optional<std::string> python;
  /// Of the latest run on real data.
  std::string shapes;
  /// Of this run, if its data was made up.
  std::string synthetic_shapes;
};

std::optional<LastProof> last_proof();

/// Keeps the earlier shapes if `proof` has none.
void remember(LastProof proof);

}  // namespace tpuport::commands
