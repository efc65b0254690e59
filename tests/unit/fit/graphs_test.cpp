#include "fit/graphs.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "verify/recording.hpp"

namespace tpuport::fit {
namespace {

using verify::Line;
using verify::Recording;
using verify::Timeline;

void execute(Recording& run, const Line& line, const std::string& digest, double size,
             int optimizer = 0) {
  run.add("resident", {}, {{"name", "optimizer"}, {"value", optimizer}});
  run.add("execution", line, {{"name", "barrier"}, {"text", digest}, {"value", size}});
}

void step(Recording& run, const std::string& digest, double size) {
  run.forward({11, {10}}).backward({12, {10}}).add("update", {13, {10}});
  execute(run, {14, {10}}, digest, size, 80);
}

std::vector<std::string> digests(const Recording& run) {
  std::vector<std::string> found;
  for (const Graph& graph : steady_graphs(Timeline(run.trace))) found.push_back(graph.digest);
  return found;
}

TEST(SteadyGraphs, LeaveOutSetUpTheFirstStepAndAShortBatchButNotALargerOne) {
  Recording run;
  execute(run.add("optimizer"), {2}, "set-up", 900);
  step(run, "first", 120);
  for (const auto* digest : {"steady", "steady", "short"})
    step(run, digest, digest[1] == 'h' ? 60 : 100);
  step(run, "long", 150);
  EXPECT_THAT(digests(run.add("end")), testing::ElementsAre("long", "steady"));
}

TEST(SteadyGraphs, AnEvaluationBeforeTrainingWillMeetTheOptimizersState) {
  Recording run;
  execute(run.add("optimizer").forward({5, {4}}, false), {6, {4}}, "evaluation", 500);
  for (const auto* digest : {"first", "steady", "steady"}) step(run, digest, 100);
  const std::vector<Graph> graphs = steady_graphs(Timeline(run.add("end").trace));
  ASSERT_EQ(graphs.size(), 2);
  EXPECT_EQ(graphs[0].name, "evaluation");
  EXPECT_EQ(graphs[0].outside, 80);
  EXPECT_EQ(graphs[0].runs_per_step, 0);
  EXPECT_EQ(graphs[1].runs_per_step, 1);
}

TEST(SteadyGraphs, SkippedMicroBatchesStillCount) {
  Recording run;
  run.add("optimizer");
  for (int round = 0; round < 3; ++round) {
    execute(run.forward({11, {10}}).backward({12, {10}}), {14, {10}}, "micro", 90);
    step(run.add("repeated", {}, {{"count", 38}}), round == 0 ? "first" : "update", 100);
  }
  const std::vector<Graph> graphs = steady_graphs(Timeline(run.add("end").trace));
  ASSERT_EQ(graphs.size(), 2);
  EXPECT_DOUBLE_EQ(graphs[0].runs_per_step, 1.0 / 40);
  EXPECT_DOUBLE_EQ(graphs[1].runs_per_step, 39.0 / 40);
}

TEST(Capture, EndsOnceTwoUpdatesBringNothingNewOrItIsClearThatNoneWill) {
  const auto steps_taken = [](bool settles) {
    Recording run;
    int steps = 0;
    for (run.add("optimizer"); !has_seen_enough(Timeline(run.trace)); ++steps) {
      step(run, std::to_string(settles ? std::min(steps, 1) : steps), 100);
    }
    EXPECT_EQ(has_settled(Timeline(run.trace)), settles);
    return steps;
  };
  EXPECT_EQ(steps_taken(true), 5);
  EXPECT_EQ(steps_taken(false), 11);
}

TEST(UnsizedWork, IsAnEvaluationThatWasNotReached) {
  Recording run;
  run.add("optimizer");
  for (const auto* digest : {"first", "steady", "steady"}) step(run, digest, 100);
  const auto unsized = [&] {
    const Timeline timeline(run.trace);
    return unsized_work(timeline, steady_graphs(timeline));
  };
  EXPECT_THAT(unsized(), testing::HasSubstr("for training only"));
  execute(run.add("forward", {20}, {{"device", "xla"}}), {21}, "evaluation", 50);
  EXPECT_EQ(unsized(), "");
}

TEST(UnsizedWork, IsAnyFunctionThatJaxHasNotCalled) {
  Recording run;
  run.add("execution", {3}, {{"name", "update"}, {"text", "digest"}, {"value", 1}});
  EXPECT_THAT(unsized_work(Timeline(run.trace), {}), testing::HasSubstr("`update` only"));
}

}  // namespace
}  // namespace tpuport::fit
