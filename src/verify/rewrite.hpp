#pragma once

// Proves that a rewritten program, in any framework, gives the losses of its original.

#include <cstddef>
#include <filesystem>
#include <string>

#include "verify/gather.hpp"
#include "verify/result.hpp"

namespace tpuport::verify {

extern const finding::Rule kUnfaithfulRewrite;
extern const finding::Rule kNothingShared;

/// The runs that are compared. They record losses, and norms that no layout changes.
struct RewriteEvidence {
  std::size_t steps = 0;
  /// Whether the two were given the same random draws, which takes PyTorch on both sides.
  bool shares_draws = false;
  Run rewrite;
  Run original;
  /// If the losses differ: the original, with its weights moved as by rounding.
  std::vector<Run> jittered;
};

RewriteEvidence gather_for_rewrite(Probe& rewrite, Probe& original, std::size_t steps,
                                   const Progress& progress);

/// Adds the comparison to the rewrite's own verification. If the two start from other weights, the
/// original's are copied to `weights_file`.
void judge_rewrite(const RewriteEvidence& evidence, const std::filesystem::path& weights_file,
                   Result& result);

}  // namespace tpuport::verify
