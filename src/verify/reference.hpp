#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "verify/probe.hpp"

namespace tpuport::verify {

/// The program that a port is compared with, on the CPU.
struct Reference {
  bool is_original = false;
  /// Why it is the ported script itself, such as "the original needs CUDA".
  std::string reason;
  Replacements replaced;
  /// Whether the user named it. Then nothing may take its place.
  bool is_named = false;

  [[nodiscard]] Plan plan() const;
};

/// The original if it is at hand: `given` (the script, or a copy of the working directory), else
/// what `port` kept.
Reference choose_reference(const ScriptLine& script,
                           const std::optional<std::filesystem::path>& given);

/// Whether a run died for want of a GPU.
bool needs_cuda(const Run& run);

/// What should take the place of a reference that ran like this, if anything should.
std::optional<Reference> successor(const Reference& reference, const Run& run);

}  // namespace tpuport::verify
