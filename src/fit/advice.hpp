#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fit/result.hpp"

namespace tpuport::fit {

/// Such as "9.44 GiB", or in MiB or KiB if it is small.
std::string size_text(std::int64_t bytes);

/// What the advice must know of the script.
struct Habits {
  bool trains = true;
  bool uses_half_precision = false;
  bool uses_jax = false;
  bool uses_fsdp = false;
};

/// The smallest slice of the same chips on which, by arithmetic, FSDPv2 makes room.
Slice slice_for_fsdp(const ChipFit& fit, Habits habits);

/// What would bring a step that is too big within its chip. `others` were compiled too.
std::vector<std::string> advise(const ChipFit& fit, std::span<const ChipFit> others, Habits habits);

}  // namespace tpuport::fit
