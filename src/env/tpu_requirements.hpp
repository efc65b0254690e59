#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpuport::env {

inline constexpr std::string_view kTpuRequirements = "requirements-tpu.txt";

struct TpuRequirements {
  std::string text;
  /// The files that its lines come from. A line's URL may hold a password.
  std::vector<std::filesystem::path> sources;
};

/// A requirements file for a TPU machine, if what the project declares cannot be installed there.
/// No marker tells pip a TPU machine from one with GPUs, so one file cannot serve both.
std::optional<TpuRequirements> tpu_requirements(const std::filesystem::path& root);

}  // namespace tpuport::env
