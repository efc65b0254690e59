#include "verify/launch/probe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "env/runtime.hpp"
#include "project/secrets.hpp"
#include "support/embedded.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "verify/launch/shapes.hpp"
#include "verify/trace/peers.hpp"

namespace tpuport::verify {
namespace {

namespace fs = std::filesystem;

// A printed number that follows the clock then differs between two runs of the reference.
constexpr double kFasterClock = 3;

// Under a name of its own, the probe cannot stand in for an installed tpuport that a port imports.
constexpr auto kStart =
    "import sys; sys.path[0:1] = [sys.argv[1]] + sys.path[:1] * bool(sys.path[0]); "
    "from tpuport_probe.main import main; main(sys.argv[1])";

/// At 0, importing torch does not load TorchTPU.
constexpr auto kAutoload = "TORCH_DEVICE_BACKEND_AUTOLOAD";

std::string first_line_of(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file) >> std::ws, line);
  return line;
}

/// The cache if it can be written, else a folder that lasts for this command.
fs::path bytecode_folder(const fs::path& scratch) {
  std::error_code error;
  fs::path cache = support::absolute_path(support::cache_directory() / "bytecode");
  fs::create_directories(cache, error);
  if (!error) return cache;
  fs::create_directory(scratch / "bytecode");
  return scratch / "bytecode";
}

/// Our own output may go to a file in the project, which is then no result of the script's.
std::string file_behind(const fs::path& stream) {
  std::error_code ignored;
  return fs::is_regular_file(stream, ignored) ? fs::read_symlink(stream, ignored) : "/dev/null";
}

std::string last_line(const support::Outcome& outcome) {
  const auto lines = support::split_lines(support::trim(outcome.output));
  return lines.empty() ? "" : std::string(lines.back());
}

/// For a process that died without an exception: a signal, `os._exit`, or a fault in the probe.
Failure sudden_death(const support::Outcome& outcome, const Trace& trace) {
  return {
      .name = outcome.signal != 0 ? strsignal(outcome.signal)
                                  : fmt::format("exit status {}", outcome.exit_code),
      .text = last_line(outcome),
      .at = trace.events().empty() ? 0 : trace.events().back().at,
  };
}

nlohmann::json attempts_json(const std::vector<Attempt>& attempts, const fs::path& folder) {
  nlohmann::json all = nlohmann::json::array();
  for (const Attempt& attempt : attempts) {
    nlohmann::json environment = nlohmann::json::object();
    if (attempt.save_every_minutes) {
      environment = {{"TPUPORT_CHECKPOINT_DIR", (folder / "checkpoints").string()},
                     {"TPUPORT_SAVE_EVERY_MINUTES", fmt::to_string(*attempt.save_every_minutes)}};
    }
    if (attempt.chips) environment["TPUPORT_CHIPS"] = std::to_string(*attempt.chips);
    all.push_back({{"steps", attempt.steps},
                   {"seed", attempt.seed},
                   {"environment", environment},
                   {"signal", attempt.signal},
                   {"signal_at", attempt.signal_at},
                   {"files_at", attempt.files_at}});
  }
  return all;
}

std::string_view recording(const Plan& plan) {
  if (plan.isolates_after) return "operations";
  if (plan.replays) return *plan.replays ? "replay" : "traced";
  if (plan.capture == Capture::preview) return "preview";
  if (plan.capture) return plan.capture == Capture::dry ? "dry" : "executed";
  if (plan.only_losses) return plan.compares ? "shared losses" : "losses";
  return plan.compares ? "numbers" : "graphs";
}

std::map<std::string, std::optional<std::string>> shared_environment(const ScriptLine& script,
                                                                     const fs::path& runtime) {
  std::map<std::string, std::optional<std::string>> variables = {
      {"CUDA_VISIBLE_DEVICES", ""},
      // A vocabulary made from a set must come out the same in every run.
      {"PYTHONHASHSEED", "0"},
      {"PYTHONUNBUFFERED", "1"},
      // Runs share the cores, and a spinning thread takes them from the others.
      {"OMP_WAIT_POLICY", "PASSIVE"},
      {"TPUPORT_DEVICE", "cpu"},
      // A run would resume from the user's own checkpoints.
      {"TPUPORT_CHECKPOINT_DIR", std::nullopt},
      // Unless they are given, a script that starts its own ranks gets a virtual chip for each.
      {"TPUPORT_CHIPS", script.has_chips_on_demand && !has_tpu()
                            ? std::nullopt
                            : std::optional(std::to_string(script.chips))},
      {"CPU_NUM_DEVICES", std::to_string(script.chips)},
      {"TPUPORT_FSDP", script.fsdp ? "1" : "0"},
      {"TPUPORT_WORKERS", std::nullopt},
      {"TPUPORT_WORKER", std::nullopt},
      {"TPUPORT_PROCESSES", std::nullopt},
  };
  if (script.stack == env::Stack::torch_tpu && !has_tpu()) variables[kAutoload] = "0";
  for (const auto& [name, value] : script.environment) variables[name] = value;
  const auto path =
      variables.try_emplace("PYTHONPATH", support::environment_variable("PYTHONPATH")).first;
  const std::string earlier = path->second.value_or("");
  path->second = runtime.string() + (earlier.empty() ? "" : ":") + earlier;
  return variables;
}

}  // namespace

std::string describe(const Failure& failure) {
  const auto lines = support::split_lines(support::trim(failure.text));
  return lines.empty() ? failure.name
                       : fmt::format("{}: {}", failure.name, project::mask_secrets(lines.front()));
}

bool has_tpu() {
  if (const auto chosen = support::environment_variable("PJRT_DEVICE")) return *chosen == "TPU";
  return count_tpus() > 0;
}

int count_tpus() {
  std::error_code ignored;
  // The identifiers that torch_xla looks for.
  return static_cast<int>(std::ranges::count_if(
      fs::directory_iterator("/sys/bus/pci/devices", ignored), [](const fs::path& device) {
        return first_line_of(device / "vendor") == "0x1ae0" &&
               support::is_one_of(
                   first_line_of(device / "device"),
                   {"0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"});
      }));
}

Probe::Probe(const fs::path& python, ScriptLine script, Clock::time_point deadline)
    : script_(std::move(script)), deadline_(deadline), bytecode_(bytecode_folder(scratch_.path())) {
  for (const support::EmbeddedFile& file : support::embedded_files("probe/")) {
    support::write_file(scratch_.path() / fmt::format("tpuport_{}", file.path), file.text);
  }
  for (const support::EmbeddedFile& file : support::embedded_files("anydevice/_torch_tpu/")) {
    support::write_file(
        scratch_.path() / "tpuport_probe/_torch_tpu" / fs::path(file.path).filename(), file.text);
  }
  fork_server_ = std::make_unique<ForkServer>(support::Command{
      .arguments = {python, "-c", kStart, scratch_.path()},
      .environment = shared_environment(script_, env::unpack_runtime(bytecode_.parent_path()))});
}

// An overlay leaves folders that their owner may not enter, and so could not remove.
Probe::~Probe() {
  finish();
  std::error_code error;
  for (fs::recursive_directory_iterator entry(scratch_.path(), error); entry != end(entry);
       entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) {
      fs::permissions(*entry, fs::perms::owner_all, fs::perm_options::add, error);
    }
  }
}

std::string Probe::plan_text(const Plan& plan, const fs::path& folder) const {
  const bool on_xla = plan.backend == Backend::xla;
  nlohmann::json replaced = nlohmann::json::object();
  for (const auto& [path, contents] : plan.replaced) replaced[path.string()] = contents.string();
  const nlohmann::json document = {
      {"target", script_.target},
      {"is_module", script_.is_module},
      {"arguments", on_xla ? script_.arguments : arguments_for_cpu(script_.arguments)},
      {"folder", folder.string()},
      {"bytecode", bytecode_.string()},
      {"streams", {file_behind("/proc/self/fd/1"), file_behind("/proc/self/fd/2")}},
      {"replaced", replaced},
      {"record", recording(plan)},
      {"framework", env::stack_name(script_.stack)},
      {"torch_xla", on_xla ? "real" : (plan.backend == Backend::cpu ? "hidden" : "stand-in")},
      {"gpu", plan.gpu == Gpu::none ? "" : (plan.gpu == Gpu::shown ? "shown" : "on demand")},
      {"ranks", script_.is_launched() && !(on_xla && script_.fsdp) ? script_.ranks : 1},
      {"chips", script_.chips},
      {"spawns", script_.spawns},
      {"played", script_.played()},
      {"autocast", plan.autocast},
      {"jitter", plan.rounding.jitter},
      {"jitter_seed", plan.rounding.seed},
      {"like_tpu", plan.rounding.like_tpu},
      {"rounds_products", plan.rounding.rounds_products},
      {"handover", plan.meeting.handover.string()},
      {"follower", plan.meeting.follower},
      {"clock", plan.meeting.clock},
      {"clock_rate", plan.rounding.jitter == 0 ? 1 : kFasterClock},
      {"left_alone", plan.meeting.left_alone},
      {"calls_from", plan.meeting.calls_from},
      {"calls_until", plan.meeting.calls_until},
      {"batches", plan.batches},
      {"isolates_after", plan.isolates_after.value_or(0)},
      {"shapes", script_.synthetic_shapes.empty() ? "" : shapes_to_json(script_.synthetic_shapes)},
      {"environment", environment(plan)},
      {"attempts", attempts_json(plan.attempts, folder)},
      {"namespaces", !support::environment_variable("TPUPORT_NO_NAMESPACES")},
      {"network", script_.allows_network},
  };
  return document.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::map<std::string, std::string> Probe::environment(const Plan& plan) const {
  std::map<std::string, std::string> variables;
  // Compiled code would draw its own random numbers, and takes long to build for a CPU.
  if (plan.compares || plan.only_losses || plan.capture || plan.backend != Backend::xla)
    variables["TORCH_COMPILE_DISABLE"] = "1";
  const bool on_tpu = uses_tpu_ && plan.backend == Backend::xla && !plan.capture;
  if (is_jax() || plan.capture) {
    variables.insert({{"JAX_PLATFORMS", on_tpu ? "tpu,cpu" : "cpu"}, {"KERAS_BACKEND", "jax"}});
  }
  if (!on_tpu) variables["TPU_SKIP_MDS_QUERY"] = "1";
  if (!on_tpu && script_.stack == env::Stack::torch_tpu) variables[kAutoload] = "0";
  if (plan.backend != Backend::xla) {
    variables.insert({{"USE_TORCH_XLA", "0"}, {"TPUPORT_FSDP", "0"}});
    return variables;
  }
  variables["TPUPORT_DEVICE"] = on_tpu ? "tpu" : "xla";
  variables["PJRT_DEVICE"] = on_tpu ? "TPU" : "CPU";
  return variables;
}

Run Probe::run(const Plan& plan, const Enough& enough, bool of_each) {
  Run run{.folder = scratch_.path() / fmt::format("run{}", ++runs_)};
  support::write_file(run.folder / "plan.json", plan_text(plan, run.folder));
  TraceReader reader(run.folder / "trace");
  bool stopped = false;
  const auto has_enough = [&](const Run& rank) {
    // Once the script is over, its exit handlers and leftover threads are of no interest.
    return enough(Timeline(rank.trace)) || rank.trace.is_over();
  };
  const auto keep_running = [&] {
    reader.read(run);
    const bool satisfied = (has_enough(run_of_rank(run, plan.rank)) &&
                            (!of_each || std::ranges::all_of(run.peers, has_enough))) ||
                           first_to_fail(run) != nullptr;
    run.timed_out = !satisfied && Clock::now() > deadline_;
    stopped = satisfied || run.timed_out;
    return !stopped;
  };
  const support::Outcome outcome = fork_server_->wait_for(run.folder, keep_running);
  // What a script does on being told to stop is not part of its run.
  if (!stopped) reader.read(run);
  for (Run& peer : run.peers) peer.timed_out = run.timed_out;
  if (const Run* failed = first_to_fail(run)) {
    const Event& error = *failed->trace.first(Kind::error);
    // A script that exits with a status, as argparse does, has printed its reason.
    const bool is_mute = error.name == "SystemExit" && error.text.empty();
    run.failure = {error.name, is_mute ? last_line(outcome) : error.text,
                   failed == &run ? error.at : run.trace.adopt(failed->trace, error.at),
                   error.cause};
  } else if (!stopped && !run.trace.is_over() && !outcome.succeeded()) {
    run.failure = sudden_death(outcome, run.trace);
  } else if (!stopped && !run.trace.is_over()) {
    run.trace.append("{\"event\": \"end\"}\n");  // It left through os._exit(0).
  }
  if (plan.rank > 0) return run_of_rank(run, plan.rank);
  return run;
}

}  // namespace tpuport::verify
