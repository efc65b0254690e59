#pragma once

// Proves that a script which is killed and started again ends with the same weights and files.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "support/progress.hpp"
#include "verify/result.hpp"

namespace tpuport::verify {

class Probe;

struct Interruption {
  /// "SIGTERM" or "SIGKILL".
  std::string signal;
  /// Steps are backward passes, and count from 1.
  std::size_t sent_in_step = 0;
  /// The first step of the next run; none if that made none, or none of the uninterrupted run's.
  std::optional<std::size_t> resumed_at_step;
};

/// A checkpoint that was made on some chips and resumed on another number, with the same state.
struct Move {
  int from_chips = 0;
  int to_chips = 0;
  std::size_t resumed_at_step = 0;
  /// Over the remaining steps, relative to the uninterrupted run's. Sums round in another order.
  double largest_loss_difference = 0;
};

struct ResumeResult {
  /// Passed if the resume is exact, failed if it is not.
  Status status = Status::inconclusive;
  std::string device;
  /// With several, the job resumes only on as many chips.
  int ranks = 1;
  /// Of the uninterrupted run.
  std::size_t steps = 0;
  /// Whether those are all of the script's, so that its final weights were compared.
  bool reached_end = false;
  /// How many that the script writes were compared.
  std::size_t files = 0;
  std::vector<Interruption> interruptions;
  std::optional<Move> move;
  /// The cause of an inexact resume, or what stood in the way of a verdict.
  std::vector<finding::Finding> findings;
};

extern const finding::Rule kInexactResume;

/// Compares up to `steps` steps of an uninterrupted run with those of one that is killed twice.
ResumeResult prove_resume(Probe& probe, std::size_t steps, const support::Progress& progress);

}  // namespace tpuport::verify
