#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "env/stack.hpp"
#include "support/files.hpp"
#include "verify/launch/fork_server.hpp"
#include "verify/launch/script_line.hpp"
#include "verify/trace/timeline.hpp"

namespace tpuport::verify {

/// Project files that a run is to see with other contents: path -> file to show.
using Replacements = std::map<std::filesystem::path, std::filesystem::path>;

enum class Backend : std::uint8_t {
  xla,
  /// The CPU, in a process that cannot find torch_xla.
  cpu,
  /// The CPU, where only the user's own imports find a torch_xla, which maps to the CPU.
  cpu_with_stand_in,
};

/// What a run on the CPU finds of a GPU; see probe/gpu.
enum class Gpu : std::uint8_t {
  none,
  /// What it demands of one is done on the CPU, but if it asks, there is none.
  on_demand,
  /// If it asks, there is one too.
  shown,
};

/// One start of the script, for the proof of resuming. Steps are backward passes.
struct Attempt {
  /// It is ended at this step.
  std::size_t steps = 0;
  /// For what the script leaves unseeded.
  int seed = 0;
  /// None runs it without a checkpoint folder.
  std::optional<double> save_every_minutes;
  /// Sent to the process group, if any.
  std::string signal;
  std::size_t signal_at = 0;
  /// The digest of a step at which it describes the files that were written, as at its end.
  std::string files_at;
  /// In place of the script line's.
  std::optional<int> chips;
};

/// How a run takes down its graphs for the TPU compiler, in place of all other recording.
enum class Capture : std::uint8_t {
  /// Traces the script without executing its steps, or giving its weights memory.
  dry,
  /// The same, but it skips no turn of a loop.
  preview,
  executed,
};

/// How a run on the CPU errs on purpose; see probe/on_torch/rounding.py.
struct Rounding {
  /// How many times the size of rounding errors it adds. Two runs with one seed and opposite signs
  /// err in opposite directions.
  double jitter = 0;
  int seed = 0;
  bool like_tpu = false;
  bool rounds_products = false;
};

/// A run's part among those that meet at the same points; see lockstep.hpp.
struct Meeting {
  std::filesystem::path handover;
  /// Empty for the reference.
  std::string follower;
  /// Seconds since 1970, at which the script's clock starts.
  double clock = 0;
  /// The keys of the values that it does not take over.
  std::vector<std::string> left_alone;
  /// The addresses between which it records each call.
  std::string calls_from;
  std::string calls_until;
};

/// What one run does; probe/plan.py is its other half.
struct Plan {
  Backend backend = Backend::xla;
  Gpu gpu = Gpu::none;
  /// Shares random numbers and reads tensors, in place of watching the graphs as they are.
  bool compares = false;
  /// Records only the losses, and what tells why those of two programs differ.
  bool only_losses = false;
  /// If given, it watches no operation, and lets the runtime replay the models or not.
  std::optional<bool> replays;
  bool autocast = false;
  Rounding rounding;
  Meeting meeting;
  /// After this many batches a loader skips to its last one; 0 leaves loaders whole.
  std::size_t batches = 0;
  Replacements replaced;
  /// If any, the script is started once for each, in place of all other recording.
  std::vector<Attempt> attempts;
  std::optional<Capture> capture;
  /// After this many backward passes it executes each operation by itself, to see which one dies.
  std::optional<std::size_t> isolates_after;
  /// The rank whose run is wanted. Only rank 0's comes with those of the others.
  int rank = 0;
};

/// Why a run died.
struct Failure {
  /// The exception's type, or the like for a process that raised none.
  std::string name;
  std::string text;
  StackId at = 0;
  /// The library's file and line, if the user's line led there.
  std::string library;
};

/// Its type and first line.
std::string describe(const Failure& failure);

struct Run {
  Trace trace;
  /// Holds each new graph as HASH.hlo.
  std::filesystem::path folder;
  std::optional<Failure> failure;
  bool timed_out = false;
  /// Of ranks 1 and up. If one of them died first, `failure` is that one's.
  std::vector<Run> peers;
};

/// Whether torch_xla would find a TPU here, and PJRT_DEVICE does not name something else.
bool has_tpu();
/// The chips that this machine has.
int count_tpus();

/// Runs one script under the probe, any number of times and from any thread.
class Probe {
 public:
  using Clock = std::chrono::steady_clock;
  /// Asked several times a second whether the run has given all that is needed.
  using Enough = std::function<bool(const Timeline&)>;

  Probe(const std::filesystem::path& python, ScriptLine script, Clock::time_point deadline);
  ~Probe();

  [[nodiscard]] bool uses_tpu() const { return uses_tpu_; }
  [[nodiscard]] const ScriptLine& script() const { return script_; }
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }
  [[nodiscard]] bool is_jax() const { return script_.stack == env::Stack::jax; }
  /// The run's folder lasts as long as this object. With `of_each`, every rank must have had
  /// enough.
  Run run(const Plan& plan, const Enough& enough, bool of_each = false);
  /// Frees the memory of its Python. The runs' folders stay, but no run may follow.
  void finish() { fork_server_.reset(); }

 private:
  [[nodiscard]] std::string plan_text(const Plan& plan, const std::filesystem::path& folder) const;
  [[nodiscard]] std::map<std::string, std::string> environment(const Plan& plan) const;

  support::TemporaryDirectory scratch_{"tpuport-verify"};
  ScriptLine script_;
  Clock::time_point deadline_;
  bool uses_tpu_ = has_tpu();
  std::filesystem::path bytecode_;
  std::atomic<int> runs_ = 0;
  std::unique_ptr<ForkServer> fork_server_;
};

}  // namespace tpuport::verify
