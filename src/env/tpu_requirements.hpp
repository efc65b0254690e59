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
  /// The files that its lines come from. They may be private.
  std::vector<std::filesystem::path> sources;
  /// Whether what the project declares cannot be installed on a TPU machine as it is.
  bool is_needed = false;
};

/// A requirements file for pip on a TPU machine; none if a manifest is malformed. No marker tells
/// pip a TPU machine from one with GPUs, so one file cannot serve both.
std::optional<TpuRequirements> tpu_requirements(const std::filesystem::path& root);

/// Whether the text is as `tpu_requirements` gave it, going by the checksum in its heading.
bool is_unedited(std::string_view text);

/// ", and lacks a, b" for the packages that only `fresh` names; else empty.
std::string names_lacking(std::string_view text, std::string_view fresh);

}  // namespace tpuport::env
