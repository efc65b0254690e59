#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "finding/finding.hpp"
#include "fit/chips.hpp"

namespace tpuport::fit {

enum class Verdict : std::uint8_t {
  fits,
  /// It fits because the compiler computes some values twice.
  tight,
  too_big,
  /// The compiler refuses an operation.
  refused,
  /// The compiler crashed, time ran out, or an estimate allows both answers.
  unknown,
};

constexpr bool runs(Verdict verdict) {
  return verdict == Verdict::fits || verdict == Verdict::tight;
}

/// Device memory at a graph's peak, in bytes.
struct Memory {
  std::int64_t weights = 0;
  std::int64_t optimizer = 0;
  /// Batches, accumulated gradients, and whatever else the script keeps on the device.
  std::int64_t kept = 0;
  /// In an estimate, the top of their range.
  std::int64_t temporaries = 0;
  /// The width of that range; 0 for a compiled figure.
  std::int64_t uncertain = 0;

  [[nodiscard]] std::int64_t state() const { return weights + optimizer + kept; }
  [[nodiscard]] std::int64_t total() const { return state() + temporaries; }
  [[nodiscard]] std::int64_t least() const { return total() - uncertain; }
};

struct GraphFit {
  std::string name;
  finding::Location location;
  Memory memory;
  /// The part of that in tensors which the graph does not take.
  std::int64_t outside = 0;
  int recomputations = 0;
};

struct LargeBuffers {
  std::string shape;
  int count = 0;
  std::int64_t bytes = 0;
  std::int64_t padding = 0;
  bool are_inputs = false;
  bool are_gradients = false;
  std::string layer;
  finding::Location location;
};

/// Something in the way, and where.
struct Obstacle {
  std::string cause;
  finding::Location location;
  std::string next_step;
  /// The subcommand that would help, if one would.
  std::string remedy;
};

struct Cost {
  Provisioning model;
  Price price;
  double per_thousand_steps = 0;
};

/// An estimate, from the compiler's own count of cycles.
struct StepTime {
  double seconds = 0;
  /// The least that the step's arithmetic, and its memory traffic, would take alone.
  double compute_seconds = 0;
  double memory_seconds = 0;
  std::vector<Cost> costs;

  [[nodiscard]] std::string_view bound() const {
    return compute_seconds >= memory_seconds ? "compute" : "memory";
  }
};

struct Trial {
  int value = 0;
  Verdict verdict = Verdict::unknown;
  Memory memory;
};

struct Search {
  /// In the order in which they were compiled.
  std::vector<Trial> trials;
  /// The largest value that was seen to fit; 0 if none did.
  int largest = 0;
  /// Why the search ended early, so that a larger value may fit too.
  std::string cut_short;
};

struct ChipFit {
  const Chip* chip = nullptr;
  /// Of the slice that it was compiled for. The figures are of one chip.
  int chip_count = 1;
  Verdict verdict = Verdict::unknown;
  /// From the one that needs the most memory; empty if the compiler gave no figure.
  std::vector<GraphFit> graphs;
  /// At the peak of the first graph.
  std::vector<LargeBuffers> buffers;
  std::vector<Obstacle> refusals;
  /// Why the verdict is unknown.
  std::string failure;
  /// What would make it fit.
  std::vector<std::string> advice;
  /// Where FSDPv2 should, if it is too big.
  std::optional<Slice> with_fsdp;
  /// In an estimate: those of a step's matrix products and convolutions, on one device.
  double flops = 0;
  std::optional<StepTime> time;
  std::string why_no_time;
  /// The processor time that the host needs for a step, as measured on this machine.
  std::optional<double> host_seconds;
  std::string why_no_host_time;
  std::optional<Search> search;

  /// How long those take at the chip's peak rate.
  [[nodiscard]] double flops_seconds() const {
    return flops * chip->devices / (chip->bf16_teraflops * 1e12);
  }
  /// "host" or "chip": the two work side by side, so the slower sets the pace. Empty if unknown.
  [[nodiscard]] std::string_view limited_by() const {
    if (!time || !host_seconds) return "";
    return *host_seconds > time->seconds ? "host" : "chip";
  }
  [[nodiscard]] Slice slice() const { return {chip, chip_count}; }
  [[nodiscard]] std::string name() const { return slice().short_name(); }
  [[nodiscard]] Memory memory() const { return graphs.empty() ? Memory{} : graphs.front().memory; }
};

struct Result {
  std::vector<ChipFit> chips;
  /// Why there was no graph to compile.
  std::optional<Obstacle> obstacle;
  /// Whether the steps were only traced, and not executed.
  bool is_dry = true;
  /// Whether the figures are ranges from the graphs' shapes, and not the TPU compiler's.
  bool is_estimate = false;
  /// What the figures rest on, where that is less than usual.
  std::vector<std::string> notes;
  /// The script's flag that was searched, if any.
  std::string searched_flag;
  /// What the verdicts leave out, as a sentence; empty if nothing is known to be missing.
  std::string unsized;

  /// The cheapest to rent of those on which it runs.
  [[nodiscard]] const ChipFit* best() const;
  /// Whether no chip was seen to suit, but one still may.
  [[nodiscard]] bool is_inconclusive() const;
};

}  // namespace tpuport::fit
