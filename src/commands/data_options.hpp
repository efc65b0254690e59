#pragma once

#include <optional>
#include <string>

namespace tpuport::commands {

/// Where a script's data may come from in a trial.
struct DataOptions {
  bool is_synthetic = false;
  /// Stated by the user, in place of the recorded ones; implies `is_synthetic`.
  std::optional<std::string> shapes;
  bool allows_network = false;
};

/// The shapes to make data of; empty for real data. Throws if none is recorded or well stated.
std::string synthetic_shapes(const DataOptions& options);

/// What a result must say if its data was made up.
inline constexpr auto kUnprovenData =
    "the data path: batches were made up, so loading, decoding and collating did not run, and "
    "real batches may vary in shape";

}  // namespace tpuport::commands
