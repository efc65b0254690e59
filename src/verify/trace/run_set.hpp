#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "verify/launch/probe.hpp"
#include "verify/launch/reference.hpp"

namespace tpuport::verify {

/// The runs of one verification. One that was not needed has an empty trace.
struct RunSet {
  /// How many steps are counted; 0 if only the ends are compared, and no epoch is cut short.
  std::size_t steps = 0;
  bool on_tpu = false;
  /// Whether the errors of a TPU at its highest precision are allowed for.
  bool is_judged_as_tpu = false;
  bool is_jax = false;
  /// False if the two draw their random numbers in other ways. Then their own seeds hold.
  bool shares_draws = true;
  Reference source;
  int chips = 1;
  bool fsdp = false;
  /// For how many of the reference's ranks the port's one process stands.
  int played = 1;
  /// The rank that the runs are of.
  int rank = 0;

  /// The script on XLA, exactly as it is. It runs on after the counted steps.
  Run as_is;
  /// If it shows that graphs keep being new: later steps of `as_is`, traced and not compiled.
  Run preview;
  /// If it has a large model: its first steps again, replayed as in a real run.
  Run replayed;
  /// The same without replay, if that model is called without gradients.
  Run traced;
  /// The reference on the CPU, without autocast and with shared random numbers. The runs below
  /// follow it in lockstep.
  Run reference;
  /// The script on XLA.
  Run port;
  /// The reference again, with errors of the size of rounding.
  Run yardstick;
  /// If that does not explain a difference: pairs of runs with larger errors.
  std::vector<Run> jittered;
  /// Time ran out before as many of those had run as the first difference needs.
  bool lacks_jittered = false;
  /// The first steps of the reference, with the products of a TPU at its default precision.
  Run rounded;
  /// If the script uses autocast: the first step of `port` with autocast on.
  Run half;
  /// If they differ: both again, with each call that leads to the first difference.
  Run reference_calls;
  Run port_calls;
  /// If `as_is` died: the reference, run as far in the same way.
  Run control;
  /// If the reference did not die there: `as_is` again, one operation at a time.
  Run isolated;
  /// If there are ranks: the first steps of rank 0, captured as a TPU would get them.
  Run alone;
  /// Of the other ranks, up to the first that differs.
  std::vector<RunSet> peers;

  /// Whether `port` has been run on the script.
  [[nodiscard]] bool is_ported() const { return as_is.trace.first(Kind::ported) != nullptr; }
};

}  // namespace tpuport::verify
