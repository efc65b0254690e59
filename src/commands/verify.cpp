#include "commands/verify.hpp"

#include <fmt/format.h>

#include "commands/against.hpp"
#include "commands/time_limit.hpp"
#include "env/choice.hpp"
#include "env/interpreter.hpp"
#include "project/files.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "verify/gather.hpp"
#include "verify/judge.hpp"

namespace tpuport::commands {
namespace {

constexpr int kMostSteps = 10'000;
constexpr int kMostChips = 64;
/// They change how XLA's CPU back end turns a graph into machine code, and not the graph.
constexpr std::string_view kQuickCompileFlags =
    "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false";

/// What every kind of proof starts from.
struct Subject {
  verify::ScriptLine script;
  verify::Reference reference;
  env::Interpreter python;
  verify::Probe::Clock::time_point deadline;

  [[nodiscard]] verify::Probe probe() const { return {python.path, script, deadline}; }

  /// A finding with no line of its own is about the script.
  void locate(std::vector<finding::Finding>& findings) const {
    for (finding::Finding& found : findings) {
      if (found.location.path.empty()) found.location.path = script.target;
    }
  }
};

void choose_chips(const VerifyOptions& options, verify::ScriptLine& script) {
  if (options.chips < 1 || options.chips > kMostChips) {
    throw support::Error(fmt::format("--chips is {}", options.chips),
                         fmt::format("Give a number from 1 to {}.", kMostChips));
  }
  if (options.fsdp && options.chips == 1) {
    throw support::Error("--fsdp splits the weights over several chips", "Add --chips 4.");
  }
  if (options.chips > 1 && script.stack == env::Stack::jax) {
    throw support::Error(
        "--chips is for PyTorch; a JAX script splits its own work",
        fmt::format("Leave it out, and set JAX_NUM_CPU_DEVICES={}.", options.chips));
  }
  script.chips = options.chips;
  script.fsdp = options.fsdp;
}

Subject subject_of(const VerifyOptions& options) {
  if (options.steps < 2 || options.steps > kMostSteps) {
    throw support::Error(fmt::format("--steps is {}", options.steps),
                         fmt::format("Give a number from 2 to {}.", kMostSteps));
  }
  const auto deadline = deadline_after(options.time_limit_seconds);
  verify::ScriptLine script = verify::parse_script_line(options.script_line);
  if (options.compiles_quickly) {
    script.environment["XLA_FLAGS"] = fmt::format(
        "{} {}", kQuickCompileFlags, support::environment_variable("XLA_FLAGS").value_or(""));
  }
  script.synthetic_shapes = synthetic_shapes(options.data);
  const std::filesystem::path root = project::find_root(script.anchor());
  const env::Stack stack = env::stack_to_trace(script.target, script.is_module, root);
  script.stack = env::local_stack(stack);
  choose_chips(options, script);
  verify::Reference reference = verify::choose_reference(script, options.original);
  env::Interpreter python = env::find_interpreter(options.python, root, stack);
  return {std::move(script), std::move(reference), std::move(python), deadline};
}

}  // namespace

void check_verifiable(const VerifyOptions& options) {
  subject_of(options);
}

verify::Result verify(const VerifyOptions& options,
                      const std::function<void(std::string_view)>& progress) {
  const Subject subject = subject_of(options);
  const std::optional<Original> original = original_of(options, subject.script);
  verify::Probe probe = subject.probe();
  progress(fmt::format("running {} on {} and on the CPU ({})", subject.script.target,
                       probe.uses_tpu() ? "the TPU" : "XLA:CPU", subject.python.description));
  verify::Result result = verify::judge(
      verify::gather(probe, subject.reference, static_cast<std::size_t>(options.steps), progress));
  if (original && !result.steps.empty()) {
    compare_with(*original, probe, subject.deadline, options.steps, progress, result);
  }
  for (auto* findings : {&result.failures, &result.obstacles, &result.warnings}) {
    subject.locate(*findings);
  }
  remember({options.script_line, options.python, result.shapes, subject.script.synthetic_shapes});
  if (!subject.script.synthetic_shapes.empty()) {
    result.is_synthetic = true;
    result.shapes = subject.script.synthetic_shapes;
    result.not_reached.emplace_back(kUnprovenData);
  }
  return result;
}

verify::Baseline measure_baseline(const VerifyOptions& options, verify::Replacements replaced) {
  verify::Probe probe = subject_of(options).probe();
  return verify::measure_baseline(probe, std::move(replaced),
                                  static_cast<std::size_t>(options.steps));
}

verify::ResumeResult verify_resume(const VerifyOptions& options,
                                   const std::function<void(std::string_view)>& progress) {
  if (options.original || options.against) {
    throw support::Error(fmt::format("--resume compares the script with itself, not with {}",
                                     options.original ? "--original" : "--against"),
                         "Leave one of the two out.");
  }
  const Subject subject = subject_of(options);
  verify::Probe probe = subject.probe();
  progress(fmt::format("running {} without interruption ({})", subject.script.target,
                       subject.python.description));
  verify::ResumeResult result =
      verify::prove_resume(probe, static_cast<std::size_t>(options.steps), progress);
  subject.locate(result.findings);
  return result;
}

}  // namespace tpuport::commands
