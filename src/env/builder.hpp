#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "env/plan.hpp"
#include "support/progress.hpp"

namespace tpuport::env {

/// PyTorch's CPU wheels take under 1 GB; the default ones bring 7 GB of CUDA libraries.
enum class TorchBuild : std::uint8_t { cpu_if_available, cpu, standard };

struct BuildOptions {
  TorchBuild torch_build = TorchBuild::cpu_if_available;
  /// A version or a path, as uv takes it; by default any that the stack supports.
  std::optional<std::string> python;
  support::Progress progress;
};

/// Whether uv succeeded. Throws if it is not installed.
bool run_uv(std::vector<std::string> arguments, const std::filesystem::path& directory,
            const support::Progress& progress);

/// Creates the environment at `folder`, or brings the one that is there up to the plan, with uv.
/// Gives false if it already held the plan, and nothing was done.
bool build_environment(const Plan& plan, const std::filesystem::path& folder,
                       const BuildOptions& options);

}  // namespace tpuport::env
