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

/// Whether a script's data is made up.
struct DataOptions {
  bool is_synthetic = false;
  /// Stated by the user, in place of the recorded ones; implies `is_synthetic`.
  std::optional<std::string> shapes;
};

/// The shapes to make data of; empty for real data. Throws if none is recorded or well stated.
std::string synthetic_shapes(const DataOptions& options);

/// What a result must say if its data was made up.
inline constexpr auto kUnprovenData =
    "the data path: batches were made up, so loading, decoding and collating did not run, and "
    "real batches may vary in shape";

}  // namespace tpuport::commands
