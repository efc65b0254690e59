#include "fit/graphs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "support/text.hpp"

namespace tpuport::fit {
namespace {

using verify::Event;
using verify::Kind;
using verify::Step;
using verify::Timeline;

constexpr std::size_t kMostGraphs = 8;
constexpr std::size_t kMostSteps = 1000;
/// A graph below this share of the largest is bookkeeping, and may keep changing.
constexpr double kTrivialShare = 0.01;
/// A graph that ran once is a form of a repeated one unless it is this much larger.
constexpr double kLargerForm = 1.05;
constexpr std::string_view kEvaluation = "evaluation";

bool has_optimizer(const Timeline& timeline) {
  return timeline.trains() && timeline.trace().first(Kind::optimizer) != nullptr;
}

/// Where each finished round ends. A round is the steps up to an update, or else one step.
std::vector<std::size_t> round_ends(const Timeline& timeline) {
  const bool needs_update = has_optimizer(timeline);
  std::vector<std::size_t> ends;
  for (const Step& step : std::span(timeline.steps()).first(timeline.finished_steps())) {
    if (step.updates || !needs_update) ends.push_back(step.end);
  }
  return ends;
}

/// How many whole rounds have passed since the steps last brought a new graph.
std::ptrdiff_t quiet_rounds(const Timeline& timeline) {
  const verify::Trace& trace = timeline.trace();
  std::set<std::string_view> known;
  std::size_t last_new = 0;
  double largest = 0;
  for (const Event& execution : trace.all(Kind::execution)) {
    if (!known.insert(execution.text).second || timeline.is_aside(execution)) continue;
    largest = std::max(largest, execution.value);
    if (execution.value >= kTrivialShare * largest) last_new = trace.position_of(execution);
  }
  const std::vector<std::size_t> ends = round_ends(timeline);
  return std::ranges::count_if(ends, [&](std::size_t end) { return end > last_new; }) - 1;
}

/// What the script has done since the last barrier, which the next graph will compute.
struct Work {
  bool forward = false;
  bool gradients = false;
  bool backward = false;
  bool update = false;

  void add(const Event& event) {
    forward |= event.kind == Kind::forward;
    gradients |= event.kind == Kind::forward && event.with_gradients;
    backward |= event.kind == Kind::backward;
    update |= event.kind == Kind::update;
  }

  [[nodiscard]] std::string_view name(const Timeline& timeline) const {
    if (backward) return update || !has_optimizer(timeline) ? "training step" : "micro-batch";
    if (update) return "update";
    if (!forward) return "other work";
    if (!timeline.trains()) return "inference";
    return gradients ? "forward pass" : kEvaluation;
  }
};

struct Seen {
  Graph graph;
  std::vector<std::size_t> positions;
  /// The steady graph that stands for this one, which may be itself.
  Seen* form = nullptr;

  [[nodiscard]] bool repeats() const { return positions.size() > 1; }
};

using Catalogue = std::map<std::string, Seen>;

std::string name_of(const Event& execution, const Work& work, const Timeline& timeline) {
  if (!support::is_one_of(execution.name, {"barrier", "read"})) return execution.name;
  return std::string(work.name(timeline)) + (execution.name == "read" ? ", for a read" : "");
}

Catalogue catalogue(const Timeline& timeline) {
  const verify::Trace& trace = timeline.trace();
  std::int64_t final_optimizer = 0;
  for (const Event& event : trace.all(Kind::resident)) {
    if (event.name == "optimizer") final_optimizer = static_cast<std::int64_t>(event.value);
  }
  Catalogue seen;
  std::map<std::string, std::int64_t> resident;
  Work work;
  bool awaits_update = trace.first(Kind::update) != nullptr;
  for (const Event& event : trace.events()) {
    work.add(event);
    awaits_update &= event.kind != Kind::update;
    if (event.kind == Kind::resident) resident[event.name] = static_cast<std::int64_t>(event.value);
    if (event.kind != Kind::execution) continue;

    // Before the first update the optimizer has no state yet, but it will when this comes again.
    const std::int64_t to_come = awaits_update ? final_optimizer - resident["optimizer"] : 0;
    Seen& entry = seen[event.text];
    entry.positions.push_back(trace.position_of(event));
    entry.graph = {.digest = event.text,
                   .name = name_of(event, work, timeline),
                   .at = event.at,
                   .size = event.value,
                   .weights = resident["weights"],
                   .optimizer = resident["optimizer"] + to_come,
                   .outside = std::max(entry.graph.outside, resident["outside"] + to_come)};
    if (event.name != "read") work = {};
  }
  return seen;
}

/// Where the warm-up ends; 0 if the run did not get beyond it.
std::size_t end_of_warm_up(const Timeline& timeline, const Catalogue& seen) {
  if (timeline.trains()) {
    const std::vector<std::size_t> ends = round_ends(timeline);
    return ends.size() > 1 ? ends.front() : 0;
  }
  std::set<std::size_t> starts;
  for (const auto& [digest, entry] : seen) {
    if (entry.repeats()) starts.insert(entry.positions.front());
  }
  return starts.empty() ? 0 : *starts.begin();
}

/// Sets each graph's `form`, and gives the steady ones from the largest.
std::vector<Seen*> choose(Catalogue& seen, std::size_t warm) {
  std::vector<Seen*> candidates;
  for (auto& [digest, entry] : seen) {
    if (entry.positions.back() >= warm || entry.graph.name.starts_with(kEvaluation)) {
      candidates.push_back(&entry);
    }
  }
  std::ranges::stable_sort(candidates, std::greater(),
                           [](const Seen* one) { return one->graph.size; });
  std::vector<Seen*> steady;
  for (Seen* one : candidates) {
    const auto form = std::ranges::find_if(candidates, [&](const Seen* other) {
      return !one->repeats() && other->repeats() && other->graph.name == one->graph.name &&
             one->graph.size <= kLargerForm * other->graph.size;
    });
    one->form = form == candidates.end() ? one : *form;
    if (one->form == one && steady.size() < kMostGraphs) steady.push_back(one);
  }
  return steady;
}

/// The graphs that a step runs, and for how many steps it stands.
std::pair<std::vector<Seen*>, double> tally(const Timeline& timeline, const Step& step,
                                            Catalogue& seen) {
  std::vector<Seen*> graphs;
  double weight = 1;
  for (const Event& event : timeline.events_of(step)) {
    if (event.kind == Kind::repeated) weight += event.count;
    if (event.kind != Kind::execution || timeline.is_aside(event)) continue;
    Seen* form = seen.at(event.text).form;
    if (form != nullptr && !form->graph.name.starts_with(kEvaluation)) graphs.push_back(form);
  }
  return {graphs, weight};
}

void count_runs(const Timeline& timeline, Catalogue& seen, std::size_t warm, const Seen* largest) {
  const std::vector<std::size_t> ends = round_ends(timeline);
  double steps = 0;
  for (const Step& step : timeline.steps()) {
    if (step.end <= warm || ends.empty() || step.end > ends.back()) continue;
    const auto [graphs, weight] = tally(timeline, step, seen);
    // With no backward pass to go by, the steps are the calls of the largest graph.
    if (!timeline.trains() && std::ranges::count(graphs, largest) == 0) continue;
    for (Seen* one : graphs) one->graph.runs_per_step += weight;
    steps += weight;
  }
  for (auto& [digest, entry] : seen) {
    double& runs = entry.graph.runs_per_step;
    runs = steps == 0 || (!timeline.trains() && 2 * runs < steps) ? 0 : runs / steps;
  }
}

}  // namespace

bool has_seen_enough(const Timeline& timeline) {
  const Event* backward = timeline.trace().first(Kind::backward);
  if (backward != nullptr && backward->device != "xla") return true;
  // Without training, a few calls in a row may still be set-up.
  const std::ptrdiff_t wanted = timeline.trains() ? 2 : 8;
  return quiet_rounds(timeline) >= wanted || std::ssize(round_ends(timeline)) >= 5 * wanted ||
         timeline.steps().size() >= kMostSteps;
}

bool has_settled(const Timeline& timeline) {
  return quiet_rounds(timeline) > 0;
}

std::vector<Graph> steady_graphs(const Timeline& timeline) {
  Catalogue seen = catalogue(timeline);
  const std::size_t warm = end_of_warm_up(timeline, seen);
  const std::vector<Seen*> steady = choose(seen, warm);
  if (steady.empty()) return {};
  const auto repeated = std::ranges::find_if(steady, &Seen::repeats);
  count_runs(timeline, seen, warm, repeated == steady.end() ? steady.front() : *repeated);
  std::vector<Graph> graphs;
  graphs.reserve(steady.size());
  for (const Seen* one : steady) graphs.push_back(one->graph);
  return graphs;
}

std::string unsized_work(const Timeline& timeline, const std::vector<Graph>& graphs) {
  // A JAX script's graphs have their functions' names, which do not tell what they are for.
  std::set<std::string_view> functions;
  for (const Event& execution : timeline.trace().all(Kind::execution)) {
    if (!support::is_one_of(execution.name, {"barrier", "read"})) functions.insert(execution.name);
  }
  if (!functions.empty()) {
    return fmt::format(
        "The verdict is for `{}` only. A function that is first called at a later step, as for an "
        "evaluation, is not sized and may need more.",
        fmt::join(functions, "`, `"));
  }
  const auto evaluates = [](const Graph& graph) { return graph.name.starts_with(kEvaluation); };
  if (!timeline.trains() || std::ranges::any_of(graphs, evaluates)) return "";
  return "The verdict is for training only. No evaluation was reached, and one at a later step may "
         "need more; give arguments that evaluate at the first step to size it too.";
}

}  // namespace tpuport::fit
