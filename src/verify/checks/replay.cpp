#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "verify/checks.hpp"
#include "verify/trace/host_time.hpp"

namespace tpuport::verify {

const finding::Rule kUnfaithfulReplay{
    .code = "RUN033",
    .name = "unfaithful-replay",
    .severity = finding::Severity::breaks,
    .summary = "The script behaves differently when its model is replayed",
    .explanation =
        R"(To save the host's time, `anydevice` builds a model's part of the graph once and
replays it in later steps. `verify` runs the first steps with and without that. Here the replayed
run died, or its losses or outputs were not those of the traced run.

This is a fault of tpuport, and not of your script. Switch replay off, and verify again:

```
export TPUPORT_REPLAY=0
```

Pass the variable to a rented machine with `tpuport run --env TPUPORT_REPLAY`.
)",
};

namespace {

constexpr auto kHelp = "Set TPUPORT_REPLAY=0, here and where the job runs.";
/// Later losses may differ by what rounding has grown into.
constexpr std::size_t kComparedSteps = 4;
constexpr std::size_t kSums = 4;  // as in probe/on_torch/replay.py
constexpr double kTolerance = 1e-3;
constexpr double kToleranceInHalfPrecision = 5e-2;

double tolerance_for(const RunSet& run_set) {
  const bool is_half = run_set.as_is.trace.first(Kind::half_precision) != nullptr;
  return is_half ? kToleranceInHalfPrecision : kTolerance;
}

void compare_losses(const RunSet& run_set, Result& result) {
  const Trace& traced = run_set.as_is.trace;
  const Trace& replayed = run_set.replayed.trace;
  const Timeline timeline(replayed);
  const double tolerance = tolerance_for(run_set);
  double scale = 1e-2;  // A loss may be a sum of parts that nearly cancel.
  std::size_t compared = 0;
  for (const Event& pass : replayed.all(Kind::backward)) {
    const std::size_t step = timeline.step_at(replayed.position_of(pass));
    const auto expected = traced.loss(pass.id);
    const auto found = replayed.loss(pass.id);
    if (step > kComparedSteps || !expected || !found || !std::isfinite(*expected)) continue;
    scale = std::max(scale, std::abs(*expected));
    if (std::abs(*found - *expected) <= tolerance * scale) {
      compared += step > 1 ? 1 : 0;
    } else if (pass.id == 0) {
      break;  // It is traced in both runs, so the script does not repeat itself.
    } else {
      result.failures.push_back(
          fault(kUnfaithfulReplay, replayed, pass.at,
                fmt::format("the loss of step {} is {:.6g} with the model replayed, and {:.6g} "
                            "with it traced",
                            step, *found, *expected),
                kHelp));
      return;
    }
  }
  if (compared == 0) return void(result.not_compared.emplace_back("replayed and traced losses"));
  result.proved.emplace_back("the losses are the same when the model is replayed");
}

/// Sums over the tensors that a call without gradients takes and gives.
struct Call {
  StackId at = 0;
  std::vector<double> given, output;
};

std::map<int, Call> calls_in(const Trace& trace) {
  std::map<int, Call> calls;
  for (const Event& event : trace.all(Kind::projection)) {
    Call& call = calls[event.id];
    call.at = event.at;
    (event.name == "given" ? call.given : call.output).push_back(event.value);
  }
  return calls;
}

/// Each tensor has a few sums in a row, and is judged by the largest of them.
bool are_close(const std::vector<double>& found, const std::vector<double>& expected,
               double tolerance) {
  for (std::size_t first = 0; first < std::min(found.size(), expected.size()); first += kSums) {
    double error = 0, scale = 1e-2;
    for (std::size_t i = first; i < std::min({first + kSums, found.size(), expected.size()}); ++i) {
      error = std::max(error, std::abs(found[i] - expected[i]));
      scale = std::max(scale, std::abs(expected[i]));
    }
    if (error > tolerance * scale) return false;
  }
  return true;
}

void compare_outputs(const RunSet& run_set, Result& result) {
  const double tolerance = tolerance_for(run_set);
  auto traced = calls_in(run_set.traced.trace);
  std::size_t compared = 0;
  for (const auto& [id, call] : calls_in(run_set.replayed.trace)) {
    const Call& expected = traced[id];
    // Rounding may have chosen another token, or the script may not repeat itself.
    if (expected.output.empty() || !are_close(call.given, expected.given, tolerance / 100)) break;
    if (!are_close(call.output, expected.output, tolerance)) {
      result.failures.push_back(
          fault(kUnfaithfulReplay, run_set.replayed.trace, call.at,
                "without gradients, the model gives another output replayed than traced", kHelp));
      return;
    }
    ++compared;
  }
  if (compared == 0) return void(result.not_compared.emplace_back("replayed and traced outputs"));
  result.proved.emplace_back("the outputs are the same when the model is replayed");
}

std::optional<HostWork> measure(const Trace& trace) {
  const std::optional<double> seconds = host_seconds_per_pass(trace);
  std::vector<const Event*> counts;
  for (const Event& event : trace.all(Kind::replayed)) counts.push_back(&event);
  if (!seconds || counts.size() < 2) return std::nullopt;
  const Event& first = *counts.front();
  const Event& last = *counts.back();
  const int passes = static_cast<int>(counts.size()) - 1;
  const int traced = (last.unused - first.unused) / passes;
  return HostWork{.seconds = *seconds,
                  .replayed = (last.count - first.count) / passes,
                  .traced = traced,
                  .cause = traced > 0 ? last.text : ""};
}

}  // namespace

void check_replay(const RunSet& run_set, Result& result) {
  const Run& run = run_set.replayed;
  if (run.failure) {
    result.failures.push_back(
        fault(kUnfaithfulReplay, run.trace, run.failure->at,
              fmt::format("with the model replayed, the script dies: {}", describe(*run.failure)),
              kHelp));
  } else if (run.timed_out) {
    result.obstacles.push_back(out_of_time(run, "the run that replays the model"));
  } else if (!run.trace.events().empty()) {
    result.host = measure(run.trace);
    auto large = run_set.as_is.trace.all(Kind::replayable);
    const bool trains = std::ranges::any_of(large, &Event::with_gradients);
    if (trains && (!result.host || result.host->replayed > 0)) compare_losses(run_set, result);
    if (!run_set.traced.trace.events().empty()) compare_outputs(run_set, result);
  }
}

}  // namespace tpuport::verify
