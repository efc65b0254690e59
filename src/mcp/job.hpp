#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "mcp/mask.hpp"
#include "mcp/tools.hpp"
#include "support/process.hpp"

namespace tpuport::mcp {

using Clock = std::chrono::steady_clock;

/// `support::run`, unless a test or a fuzzer stands in for it.
using Runner = std::function<support::Outcome(const support::Command&)>;

struct Progress {
  /// How many lines the command has written to its standard error.
  std::size_t count = 0;
  std::vector<std::string> latest;
};

/// One command, in a process of its own: so it can be ended at any point, and neither its crash nor
/// its memory is the server's. All that it says is masked.
class Job {
 public:
  Job(std::string name, const Tool& tool, support::Command command, const Settings& settings,
      const Runner& runner);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Ends the command, and waits for it.
  ~Job();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Tool& tool() const { return tool_; }
  [[nodiscard]] Clock::duration age() const { return Clock::now() - started_; }
  [[nodiscard]] Progress progress() const;

  void cancel() { is_cancelled_ = !is_over_ || is_cancelled_; }
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }
  [[nodiscard]] bool is_over() const { return is_over_; }
  /// Once it is over: the condensed result, or an object with `error`.
  [[nodiscard]] const Json& result() const { return result_; }

 private:
  [[nodiscard]] Json run(support::Command command, const Runner& runner);
  void note(std::string_view line);

  std::string name_;
  const Tool& tool_;
  const Settings& settings_;
  Mask mask_;
  Clock::time_point started_ = Clock::now();
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> is_over_ = false;
  mutable std::mutex mutex_;
  Progress progress_;
  Json result_;
  std::thread thread_;
};

/// An error as the commands print it.
Json failure(std::string_view cause, std::string_view next_step);

}  // namespace tpuport::mcp
