#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "env/plan.hpp"
#include "env/resolver.hpp"
#include "support/progress.hpp"

namespace tpuport::env {

/// PyTorch's CPU wheels take under 1 GB; the default ones bring 7 GB of CUDA libraries.
enum class TorchBuild : std::uint8_t { cpu_if_available, cpu, standard };

struct BuildOptions {
  TorchBuild torch_build = TorchBuild::cpu_if_available;
  /// A version or a path, as uv takes it; by default the plan's, or any that the stack supports
  /// if uv cannot get that.
  std::optional<std::string> python;
  /// The values of --with, which the environment remembers for `run`.
  std::vector<std::string> more_packages;
  support::Progress progress;
};

/// The packages are installed, but what the script needs of them does not import.
struct ImportError : support::Error {
  using Error::Error;
};

struct Environment {
  /// For the Python that it really has. Its departures include those of resolving and importing.
  Plan plan;
  std::filesystem::path folder;
  /// Empty if nothing was built.
  Pins pins;
  /// False if it was already as planned.
  bool is_changed = false;
};

/// Where, and for what plan, `build_environment` would build. By default the folder is in the
/// cache.
Environment plan_environment(const Needs& needs, PlanOptions options, const BuildOptions& build,
                             const std::optional<std::filesystem::path>& folder);

/// Creates the environment, or brings the one that is there up to the plan, with uv. It tries the
/// project's imports, and steps back to earlier releases until they work.
Environment build_environment(const Needs& needs, PlanOptions options, const BuildOptions& build,
                              const std::optional<std::filesystem::path>& folder);

}  // namespace tpuport::env
