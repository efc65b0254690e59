#include "verify/gather.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <utility>

#include "verify/checks.hpp"
#include "verify/comparison.hpp"

namespace tpuport::verify {
namespace {

// How far the script runs on, to reach evaluation, saving and the last batch.
constexpr std::size_t kExtraSteps = 200;
constexpr double kExtraSeconds = 30;
// The proof needs only the first steps, so a slow model's later losses are left out of the table.
constexpr double kSecondsForLaterLosses = 15;
constexpr std::size_t kStepsPerReport = 5;

double seconds_since_warm_up(const Timeline& timeline) {
  const std::vector<Step>& steps = timeline.steps();
  if (steps.size() <= kWarmUpSteps) return 0;
  return timeline.anchor(steps.back()).time - timeline.anchor(steps[kWarmUpSteps]).time;
}

bool has_reached_everything(const Timeline& timeline) {
  const Trace& trace = timeline.trace();
  return timeline.trains() && trace.count(Kind::update) > 2 && trace.first(Kind::save) != nullptr &&
         has_evaluated(timeline) &&
         (trace.first(Kind::loader) == nullptr || has_ended_epoch(timeline));
}

class Gatherer {
 public:
  Gatherer(Probe& probe, Reference source, std::size_t steps, const Progress& progress)
      : probe_(probe),
        progress_(progress),
        evidence_{.steps = steps,
                  .on_tpu = probe.uses_tpu(),
                  .is_jax = probe.is_jax(),
                  .source = std::move(source),
                  .chips = probe.script().chips,
                  .fsdp = probe.script().fsdp} {}

  Evidence gather() && {
    auto reference = std::async(std::launch::async, [&] {
      evidence_.reference = run_reference([&](const Reference& source) {
        return probe_.run(source.plan(), std::bind_front(&Gatherer::has_compared_enough, this));
      });
    });
    // Only one process at a time can hold a TPU.
    auto port = std::async(probe_.uses_tpu() ? std::launch::deferred : std::launch::async,
                           [&] { run_port(); });
    run_as_is();
    port.get();
    reference.get();
    if (evidence_.as_is.failure && !needs_cuda(evidence_.as_is)) run_control();
    if (state_ != State::hopeless && needs_calibration(evidence_)) run_jittered();
    return std::move(evidence_);
  }

 private:
  /// What the run of the script as it is means for the others.
  enum class State : std::uint8_t { running, done, failed, hopeless };

  void report(std::string_view message) {
    const std::scoped_lock lock(progress_mutex_);
    progress_(message);
  }

  void report_steps(std::size_t counted) {
    const bool is_due =
        reported_ == 0 || counted >= reported_ + kStepsPerReport || counted == evidence_.steps;
    if (counted <= reported_ || !is_due) return;
    report(fmt::format("step {} of {}", counted, evidence_.steps));
    reported_ = counted;
  }

  void run_as_is() {
    try {
      // The epoch's last batch, which may be short and compile, comes after the counted steps.
      evidence_.as_is = probe_.run({.batches = evidence_.steps + 1},
                                   std::bind_front(&Gatherer::has_watched_enough, this));
    } catch (...) {
      state_ = State::hopeless;
      throw;
    }
    const Timeline timeline(evidence_.as_is.trace);
    const bool died_early = evidence_.as_is.failure && timeline.finished_steps() < kWarmUpSteps;
    if (timeline.steps().empty() || died_early || is_off_xla(timeline)) {
      state_ = State::hopeless;
    } else {
      state_ = has_bad_graphs(timeline) ? State::failed : State::done;
    }
  }

  [[nodiscard]] bool has_bad_graphs(const Timeline& timeline) const {
    return grows_without_barrier(timeline) || keeps_compiling(timeline, evidence_.steps);
  }

  bool has_watched_enough(const Timeline& timeline) {
    const std::size_t finished = timeline.finished_steps();
    report_steps(std::min(finished, evidence_.steps));
    if (timeline.trains() && finished >= kWarmUpSteps && is_off_xla(timeline)) return true;
    if (has_bad_graphs(timeline)) return true;
    if (finished < evidence_.steps) return false;
    const auto now = Probe::Clock::now();
    if (!counted_at_) {
      counted_at_ = now;
      report("running on, to reach evaluation, saving and the last batch");
    }
    return has_reached_everything(timeline) || finished >= evidence_.steps + kExtraSteps ||
           std::chrono::duration<double>(now - *counted_at_).count() > kExtraSeconds;
  }

  bool has_compared_enough(const Timeline& timeline) const {
    if (state_ == State::hopeless) return true;
    // Until the first run is over, a script that has not trained yet may still do so.
    if (!timeline.trains() &&
        (state_ == State::running || Timeline(evidence_.as_is.trace).trains())) {
      return false;
    }
    return has_first_updates(timeline) &&
           (state_ == State::failed || timeline.finished_steps() >= evidence_.steps ||
            seconds_since_warm_up(timeline) > kSecondsForLaterLosses);
  }

  void run_port() {
    if (state_ == State::hopeless) return;
    evidence_.port =
        probe_.run({.compares = true}, std::bind_front(&Gatherer::has_compared_enough, this));
    if (evidence_.port.trace.first(Kind::autocast) == nullptr || state_ == State::hopeless) return;
    report("checking the first step under autocast");
    const bool trains = Timeline(evidence_.port.trace).trains();
    evidence_.half =
        probe_.run({.compares = true, .autocast = true}, [&](const Timeline& timeline) {
          const Trace& trace = timeline.trace();
          return trains ? trace.loss(0).has_value() : !trace.snapshots().empty();
        });
  }

  /// Turns to the ported script if the original cannot run here.
  template <typename Start>
  Run run_reference(Start start) {
    Run run = start(evidence_.source);
    const auto reason = evidence_.source.is_original ? reason_to_replace(run) : std::nullopt;
    if (!reason) return run;
    report(fmt::format("{}, so the reference is the ported script on the CPU", *reason));
    evidence_.source = {.reason = *reason};
    return start(evidence_.source);
  }

  void run_control() {
    report("the script died; running it on the CPU to see whether the port is to blame");
    const std::size_t reached = Timeline(evidence_.as_is.trace).steps().size();
    evidence_.control = run_reference([&](const Reference& source) {
      Plan plan = source.plan();
      plan.compares = false;
      plan.batches = evidence_.steps + 1;
      return probe_.run(plan, [&](const Timeline& timeline) {
        return timeline.steps().size() > reached + kWarmUpSteps;
      });
    });
  }

  // The two runs err in opposite directions, so one of them tips any near tie that XLA tipped.
  void run_jittered() {
    report("the numbers differ; measuring how far rounding alone moves them");
    const std::size_t needed = compared_steps(Timeline(evidence_.port.trace), evidence_.steps);
    const bool trains = Timeline(evidence_.port.trace).trains();
    const auto run = [&](double jitter) {
      Plan plan = evidence_.source.plan();
      plan.jitter = jitter;
      return probe_.run(plan, [&](const Timeline& timeline) {
        return timeline.trains() == trains && timeline.finished_steps() >= needed;
      });
    };
    auto opposite = std::async(std::launch::async, run, -kJitter);
    evidence_.jittered.push_back(run(kJitter));
    evidence_.jittered.push_back(opposite.get());
  }

  Probe& probe_;
  const Progress& progress_;
  std::mutex progress_mutex_;
  Evidence evidence_;
  std::atomic<State> state_ = State::running;
  std::size_t reported_ = 0;
  std::optional<Probe::Clock::time_point> counted_at_;
};

}  // namespace

Evidence gather(Probe& probe, Reference source, std::size_t steps, const Progress& progress) {
  return Gatherer(probe, std::move(source), steps, progress).gather();
}

}  // namespace tpuport::verify
