#include "verify/launch/gather.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "support/process.hpp"
#include "verify/checks.hpp"
#include "verify/compare/comparison.hpp"
#include "verify/launch/as_is.hpp"
#include "verify/launch/differences.hpp"
#include "verify/launch/lockstep.hpp"
#include "verify/trace/peers.hpp"

namespace tpuport::verify {
namespace {

using Clock = Probe::Clock;

// A fault may come late, so the comparison goes on even when all kinds of work have been seen: for
// this many steps, and beyond them while that costs little.
constexpr std::size_t kLeastExtraSteps = 100;
constexpr std::chrono::seconds kLeastExtraTime{3};
constexpr std::size_t kReplayedSteps = 10;

bool has_met(const Trace& trace) {
  return std::ranges::any_of(trace.points(), &Point::is_met);
}

class Gatherer {
 public:
  Gatherer(Probe& probe, Reference source, std::size_t steps, bool compares_bad_graphs,
           const Progress& progress)
      : probe_(probe),
        compares_bad_graphs_(compares_bad_graphs),
        progress_([this, &progress](std::string_view message) {
          const std::scoped_lock lock(progress_mutex_);
          progress(message);
        }),
        runs_{.steps = steps,
              .on_tpu = probe.uses_tpu(),
              .is_judged_as_tpu =
                  probe.uses_tpu() || support::environment_variable("TPUPORT_JUDGE_AS_TPU") == "1",
              .is_jax = probe.is_jax(),
              .source = std::move(source),
              .chips = probe.script().chips,
              .fsdp = probe.script().fsdp,
              .played = probe.script().played()} {}

  RunSet gather() && {
    // Only one process at a time can hold a TPU.
    auto comparison = std::async(probe_.uses_tpu() ? std::launch::deferred : std::launch::async,
                                 [&] { run_comparison(); });
    watch_as_is();
    if (!runs_.as_is.peers.empty() && state_ == State::done) capture_alone();
    if (state_ == State::done) watch_replay();
    comparison.get();
    if (is_fault_of_ranks(runs_.as_is)) return std::move(runs_);
    if (runs_.as_is.failure && !needs_cuda(runs_.as_is)) {
      run_control();
      isolate_crash(probe_, runs_, progress_);
    }
    if (state_ != State::hopeless) look_into_each_rank();
    return std::move(runs_);
  }

 private:
  /// What the run of the script as it is means for the others.
  enum class State : std::uint8_t { running, done, failed, hopeless };

  void capture_alone() {
    runs_.alone = probe_.run({.batches = batches_for(runs_.steps), .capture = Capture::preview},
                             [](const Timeline& seen) { return has_first_updates(seen); });
  }

  void watch_replay() {
    if (runs_.as_is.failure || runs_.as_is.trace.first(Kind::replayable) == nullptr) return;
    const std::size_t steps = std::min(runs_.steps, kReplayedSteps);
    const auto run = [&](bool replays) {
      return probe_.run({.replays = replays, .batches = batches_for(runs_.steps)},
                        [&](const Timeline& seen) { return seen.steps().size() > steps; });
    };
    runs_.replayed = run(true);
    auto large = runs_.as_is.trace.all(Kind::replayable);
    if (runs_.replayed.trace.first(Kind::projection) != nullptr &&
        !std::ranges::all_of(large, &Event::with_gradients))
      runs_.traced = run(false);
  }

  /// One difference is enough, and the ranks that follow would only repeat it.
  void look_into_each_rank() {
    look_into_differences(probe_, probe_, runs_, progress_);
    if (runs_.as_is.failure || runs_.port.failure ||
        runs_.port.peers.size() != runs_.reference.peers.size())
      return;
    for (int rank = 1; rank <= std::ssize(runs_.port.peers); ++rank) {
      if (!compare(rank == 1 ? runs_ : runs_.peers.back()).mismatches.empty()) return;
      RunSet own = runs_of_rank(runs_, rank);
      look_into_differences(probe_, probe_, own, progress_);
      runs_.peers.push_back(std::move(own));
    }
  }

  void watch_as_is() {
    try {
      // Fixes are proved only as far as this run goes.
      std::tie(runs_.as_is, runs_.preview) =
          run_as_is(probe_, runs_.steps, /*may_preview=*/!compares_bad_graphs_, progress_);
    } catch (...) {
      state_ = State::hopeless;
      throw;
    }
    const Timeline timeline(runs_.as_is.trace);
    const bool died_early = runs_.as_is.failure && timeline.finished_steps() < kWarmUpSteps;
    const bool has_no_steps =
        timeline.steps().empty() && timeline.trace().first(Kind::end) == nullptr;
    watched_steps_ = timeline.finished_steps();
    last_new_graph_ = last_step_with_new_graph(timeline);
    if (has_no_steps || died_early || is_fault_of_ranks(runs_.as_is) || is_off_xla(timeline) ||
        is_stuck(timeline)) {
      state_ = State::hopeless;
    } else {
      const bool is_previewed = !runs_.preview.trace.events().empty();
      state_ = is_previewed || has_bad_graphs(timeline, runs_.steps) ? State::failed : State::done;
    }
  }

  bool has_compared_enough(const Timeline& timeline) {
    if (state_ == State::hopeless) return true;
    const std::size_t finished = timeline.finished_steps();
    const auto now = Clock::now();
    if (finished < runs_.steps || !has_first_updates(timeline)) counted_at_ = now;
    // A script that has not trained yet may still do so.
    if (state_ == State::running || !has_first_updates(timeline) ||
        (!timeline.trains() && runs_.as_is.trace.first(Kind::backward) != nullptr)) {
      return false;
    }
    if (state_ == State::failed) return !compares_bad_graphs_ || finished > watched_steps_;
    // A reference that has other steps, or none, is met only at the end.
    if (finished < std::max(runs_.steps, last_new_graph_) || !has_met(timeline.trace()))
      return false;
    const auto extra = now - counted_at_;
    const auto affordable =
        std::max<Clock::duration>(kLeastExtraTime, (counted_at_ - started_) / 3);
    return extra > kExtraTime ||
           (finished > std::max(watched_steps_, runs_.steps + kLeastExtraSteps) &&
            extra > affordable);
  }

  void run_comparison() {
    started_ = Clock::now();
    if (state_ == State::hopeless) return;
    while (!follow_reference()) {
    }
    const bool is_cast = runs_.reference.trace.first(Kind::half_precision) != nullptr;
    if (runs_.port.trace.first(Kind::autocast) == nullptr || is_cast || state_ == State::hopeless)
      return;
    progress_("checking the first step under autocast");
    Plan half = port_plan(runs_);
    half.autocast = true;
    const bool trains = Timeline(runs_.port.trace).trains();
    const auto enough = [&](const Timeline& seen) {
      return std::ranges::any_of(seen.trace().points(), [&](const Point& point) {
        return !trains || point.name == "backward";
      });
    };
    runs_.half =
        run_in_lockstep(probe_, reference_plan(runs_), {{probe_, half, enough}}).followers[0];
  }

  /// False if the reference could not run here, and another has been chosen.
  bool follow_reference() {
    std::vector<Follower> followers = {
        {probe_, port_plan(runs_), std::bind_front(&Gatherer::has_compared_enough, this)},
        {probe_, reference_plan(runs_, {.jitter = 1})}};
    if (!runs_.on_tpu) {
      followers.push_back(
          {probe_, reference_plan(runs_, {.rounds_products = true}), [&](const Timeline& seen) {
             return state_ == State::hopeless || seen.finished_steps() >= kWarmUpSteps;
           }});
    }
    Lockstep runs =
        run_in_lockstep(probe_, reference_plan(runs_), std::move(followers),
                        [&](const Run& run) { return successor_after(run).has_value(); });
    if (turn_to_successor(runs.reference)) return false;
    runs_.reference = std::move(runs.reference);
    runs_.port = std::move(runs.followers[0]);
    runs_.yardstick = std::move(runs.followers[1]);
    if (!runs_.on_tpu) runs_.rounded = std::move(runs.followers[2]);
    return true;
  }

  /// An original that ends without a step has done its whole job, if the port makes none either.
  std::optional<Reference> successor_after(const Run& reference) const {
    auto next = successor(runs_.source, reference);
    if (!next || reference.failure) return next;
    while (state_ == State::running) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return Timeline(runs_.as_is.trace).steps().empty() ? std::nullopt : next;
  }

  bool turn_to_successor(const Run& reference) {
    auto next = successor_after(reference);
    if (!next) return false;
    if (!next->is_original)
      progress_(fmt::format("{}, so the reference is the ported script on the CPU", next->reason));
    runs_.source = *std::move(next);
    return true;
  }

  void run_control() {
    progress_("the script died; running it on the CPU to see whether the port is to blame");
    const std::size_t reached = Timeline(runs_.as_is.trace).steps().size();
    do {
      Plan plan = runs_.source.plan();
      plan.compares = false;
      plan.batches = batches_for(runs_.steps);
      runs_.control = probe_.run(plan, [&](const Timeline& timeline) {
        return timeline.steps().size() > reached + kWarmUpSteps;
      });
    } while (runs_.reference.trace.points().empty() && turn_to_successor(runs_.control));
  }

  Probe& probe_;
  bool compares_bad_graphs_;
  std::mutex progress_mutex_;
  Progress progress_;
  RunSet runs_;
  /// Set last, so that whoever sees it also sees `as_is` and the two numbers below.
  std::atomic<State> state_ = State::running;
  std::size_t watched_steps_ = 0;
  std::size_t last_new_graph_ = 0;
  Clock::time_point started_;
  Clock::time_point counted_at_;
};

}  // namespace

RunSet gather(Probe& probe, Reference source, std::size_t steps, bool compares_bad_graphs,
              const Progress& progress) {
  return Gatherer(probe, std::move(source), steps, compares_bad_graphs, progress).gather();
}

RunSet gather_results(Probe& rewrite, Probe& original, const Progress& progress) {
  progress("comparing what it prints and saves with the original's");
  RunSet run_set{.is_judged_as_tpu = rewrite.uses_tpu(),
                 .is_jax = rewrite.is_jax(),
                 .shares_draws = !rewrite.is_jax() && !original.is_jax(),
                 .source = {.is_original = true, .is_named = true}};
  const auto never = [](const Timeline&) { return false; };
  Lockstep runs = run_in_lockstep(
      original, reference_plan(run_set),
      {{rewrite, port_plan(run_set), never}, {original, reference_plan(run_set, {.jitter = 1})}});
  run_set.reference = std::move(runs.reference);
  run_set.port = std::move(runs.followers[0]);
  run_set.yardstick = std::move(runs.followers[1]);
  look_into_differences(rewrite, original, run_set, progress);
  return run_set;
}

}  // namespace tpuport::verify
