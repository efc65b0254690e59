#include "fit/advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace tpuport::fit {
namespace {

/// What no smaller batch shrinks. The gradients are as large as the weights that are trained.
std::int64_t fixed_bytes(const Memory& memory, Habits habits) {
  const std::int64_t gradients =
      habits.trains ? std::min({memory.weights, memory.temporaries + memory.kept,
                                memory.optimizer > 0 ? memory.optimizer : memory.weights})
                    : 0;
  return memory.weights + memory.optimizer + gradients;
}

std::vector<std::string> for_large_batch(std::int64_t varying, std::int64_t room, Habits habits) {
  const std::int64_t parts = std::max<std::int64_t>((varying + room - 1) / room, 2);
  std::vector<std::string> advice = {fmt::format(
      "About 1/{} of the batch{}. --search=--batch-size, with the script's own flag, finds the "
      "largest.",
      parts,
      habits.trains ? fmt::format(", with gradients accumulated over {} times as many steps", parts)
                    : "")};
  if (!habits.uses_half_precision) {
    advice.push_back(fmt::format(
        "bfloat16 ({}), which may save up to half of the {} that grow with the batch.",
        habits.uses_jax ? "as the layers' dtype" : "through autocast", size_text(varying)));
  }
  if (habits.trains) {
    advice.push_back(fmt::format(
        "Activation checkpointing ({}) around each block, for about a third more arithmetic.",
        habits.uses_jax ? "jax.checkpoint" : "torch.utils.checkpoint"));
  }
  return advice;
}

std::vector<std::string> for_large_model(const Memory& memory, Habits habits) {
  const std::int64_t state = memory.weights + memory.optimizer;
  std::vector<std::string> advice = {
      fmt::format("Not a smaller batch alone: the weights{} take {}{}.",
                  memory.optimizer > 0 ? " and the optimizer's state" : "", size_text(state),
                  habits.trains ? " before any gradient" : ""),
      fmt::format("Weights in bfloat16, if they are float32 now, which makes that {}.",
                  size_text(state / 2))};
  if (memory.optimizer > 0) {
    advice.push_back(fmt::format(
        "Training only adapters (LoRA), or Adafactor, which saves most of the optimizer's {}.",
        size_text(memory.optimizer)));
  }
  return advice;
}

std::optional<std::string> larger_chip(const ChipFit& fit, std::span<const ChipFit> others) {
  if (const auto proven = std::ranges::find_if(others, runs, &ChipFit::verdict);
      proven != others.end()) {
    return fmt::format("A larger chip: it fits a {}.", proven->name());
  }
  for (const Chip& chip : chips()) {
    const bool was_tried = std::ranges::count(others, &chip, &ChipFit::chip) > 0;
    if (!was_tried && chip.usable_bytes_per_device() > fit.memory().total()) {
      return fmt::format("A larger chip: a {} has {}. Check with --chip {}.", chip.name,
                         size_text(chip.usable_bytes_per_device()), chip.name);
    }
  }
  return std::nullopt;
}

/// What each of `count` such chips would need, if they split everything.
std::int64_t split_bytes(const ChipFit& fit, Habits habits, int count) {
  const Memory memory = fit.memory();
  const std::int64_t whole = habits.uses_fsdp ? 0 : fixed_bytes(memory, habits);
  return (whole + (memory.total() - whole) * fit.slice().devices()) /
         Slice{fit.chip, count}.devices();
}

std::string sharding(const ChipFit& fit, Habits habits) {
  const Slice slice = slice_for_fsdp(fit, habits);
  if (habits.uses_jax) {
    return fmt::format(
        "Sharding the weights and the batch over {} chips or more ({}), by arithmetic.",
        slice.chip_count, slice.name());
  }
  return fmt::format(
      "FSDPv2 on {} chips, each with about {} by arithmetic. Check with --chip {} --fsdp.",
      slice.chip_count, size_text(split_bytes(fit, habits, slice.chip_count)), slice.name());
}

}  // namespace

std::string size_text(std::int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1U << 20U);
  if (bytes == 0) return "0";
  if (mebibytes < 1) return fmt::format("{:.1f} KiB", mebibytes * 1024);
  return mebibytes < 102.4 ? fmt::format("{:.1f} MiB", mebibytes)
                           : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

Slice slice_for_fsdp(const ChipFit& fit, Habits habits) {
  constexpr int kLargest = 256;
  int count = std::max(4, fit.chip_count);
  while (count < kLargest && split_bytes(fit, habits, count) > fit.chip->usable_bytes_per_device())
    count *= 2;
  return {fit.chip, count};
}

std::vector<std::string> advise(const ChipFit& fit, std::span<const ChipFit> others,
                                Habits habits) {
  const Memory memory = fit.memory();
  const std::int64_t fixed = fixed_bytes(memory, habits);
  const std::int64_t room = fit.chip->usable_bytes_per_device() - fixed;
  std::vector<std::string> advice = room > 0 ? for_large_batch(memory.total() - fixed, room, habits)
                                             : for_large_model(memory, habits);
  if (const std::int64_t outside = fit.graphs.front().outside - memory.optimizer;
      outside > memory.total() / 10) {
    advice.push_back(fmt::format(
        "Keeping on the host the {} of tensors that this graph does not use.", size_text(outside)));
  }
  if (auto chip = larger_chip(fit, others)) advice.push_back(std::move(*chip));
  advice.push_back(sharding(fit, habits));
  return advice;
}

}  // namespace tpuport::fit
