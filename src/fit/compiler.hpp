#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fit/chips.hpp"
#include "fit/dump.hpp"

namespace tpuport::fit {

enum class Depth : std::uint8_t {
  /// Up to the assignment of buffers, which is about a tenth of the work.
  memory,
  /// To the end, which gives the cycles too.
  full,
};

/// What the TPU compiler said of one graph, for each chip of a slice.
struct Compilation {
  /// Why there is no answer: the compiler crashed, or time ran out.
  std::string failure;
  /// Why it will not compile the graph, with memory to spare.
  std::string refusal;
  Origin refused_at;

  /// Inputs, outputs and temporaries at their peak, whether or not the chip has that much.
  std::int64_t bytes = 0;
  std::int64_t input_bytes = 0;
  int recomputations = 0;
  std::vector<Buffers> buffers;
  bool has_loop = false;
  bool has_custom_kernel = false;

  /// After a full compile.
  std::int64_t cycles = 0;
  double flops = 0;
  double bytes_accessed = 0;
};

/// In bytes, within a container's limit.
std::int64_t memory_of_machine();

/// Runs libtpu in child processes, from any thread, and keeps its answers in the cache.
class Compiler {
 public:
  using Clock = std::chrono::steady_clock;

  Compiler(std::filesystem::path library, Clock::time_point deadline);

  /// `program` is a captured graph, whose extension is its format. Throws if libtpu is unusable.
  [[nodiscard]] Compilation compile(const std::filesystem::path& program, const Slice& slice,
                                    Depth depth) const;

  /// How many compiles this machine has the cores and the memory for.
  [[nodiscard]] static std::size_t parallel_jobs(Depth depth);

 private:
  [[nodiscard]] std::filesystem::path cache_file(const std::filesystem::path& program,
                                                 const Slice& slice, Depth depth) const;
  [[nodiscard]] Compilation run(const std::filesystem::path& program, const Slice& slice,
                                Depth depth) const;

  std::filesystem::path library_;
  /// Tells this build of the library from any other.
  std::string identity_;
  Clock::time_point deadline_;
};

}  // namespace tpuport::fit
