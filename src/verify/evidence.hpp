#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "verify/probe.hpp"
#include "verify/reference.hpp"

namespace tpuport::verify {

/// The runs of one verification. One that was not needed has an empty trace.
struct Evidence {
  /// How many steps are counted.
  std::size_t steps = 0;
  bool on_tpu = false;
  bool is_jax = false;
  Reference source;
  int chips = 1;
  bool fsdp = false;

  /// The script on XLA, exactly as it is. It runs on after the counted steps.
  Run as_is;
  /// The script on XLA, in float32 and with shared random numbers.
  Run port;
  /// The reference on the CPU, likewise.
  Run reference;
  /// If the script uses autocast: the first step of `port` with autocast on.
  Run half;
  /// If `port` and `reference` differ: the reference, with its rounding errors enlarged.
  std::vector<Run> jittered;
  /// If `as_is` died: the reference, run as far in the same way.
  Run control;
};

}  // namespace tpuport::verify
