#include "verify/trace/host_time.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

namespace tpuport::verify {
namespace {

/// Calls `visit` with each pass, and whether nothing was compiled since the one before.
void for_each_pass(const Trace& trace, const auto& visit) {
  const Event* earlier = nullptr;
  for (const Event& pass : trace.all(Kind::host_time)) {
    visit(pass, earlier != nullptr && earlier->count == pass.count);
    earlier = &pass;
  }
}

std::optional<double> median(std::vector<double> times) {
  if (times.empty()) return std::nullopt;
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

std::optional<double> host_seconds_per_pass(const Trace& trace) {
  std::vector<double> times;
  for_each_pass(trace, [&](const Event& pass, bool is_steady) {
    if (is_steady) times.push_back(pass.value);
  });
  return median(std::move(times));
}

std::optional<double> host_seconds_per_step(const Timeline& timeline, std::size_t least) {
  std::map<std::size_t, double> sums;
  std::set<std::size_t> unsteady;
  for_each_pass(timeline.trace(), [&](const Event& pass, bool is_steady) {
    const std::size_t step = timeline.step_at(timeline.trace().position_of(pass));
    sums[step] += pass.value;
    if (!is_steady) unsteady.insert(step);
  });
  std::vector<double> times;
  for (const auto& [step, seconds] : sums) {
    if (step <= timeline.finished_steps() && !unsteady.contains(step)) times.push_back(seconds);
  }
  return times.size() < least ? std::nullopt : median(std::move(times));
}

}  // namespace tpuport::verify
