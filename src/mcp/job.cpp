#include "mcp/job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcp/condense.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::mcp {
namespace {

constexpr std::size_t kKeptLines = 8;
constexpr std::size_t kLongestLine = 300;
constexpr std::string_view kReportIt = "This is a fault in tpuport. Please report it.";

}  // namespace

Job::Job(std::string name, const Tool& tool, support::Command command, const Settings& settings,
         const Runner& runner)
    : name_(std::move(name)), tool_(tool), settings_(settings), mask_(settings) {
  thread_ = std::thread([this, runner, command = std::move(command)] {
    try {
      result_ = run(command, runner);
    } catch (const support::Error& error) {
      result_ = failure(mask_(error.what()), error.next_step());
    } catch (const std::exception& error) {
      result_ = failure(mask_(error.what()), kReportIt);
    }
    is_over_ = true;
  });
}

Job::~Job() {
  cancel();
  thread_.join();
}

Progress Job::progress() const {
  const std::scoped_lock lock(mutex_);
  return progress_;
}

Json Job::run(support::Command command, const Runner& runner) {
  std::string output;
  command.on_bytes = [&](std::string_view bytes) { output += bytes; };
  command.on_error_line = [&](std::string_view line) { note(line); };
  command.keep_running = [&] { return !is_cancelled_; };
  const support::Outcome outcome = runner(command);

  Json document = Json::parse(output, nullptr, false);
  if (!document.is_object()) {
    if (is_cancelled_) return Json::object();
    return failure(fmt::format("the command ended with code {} and no result\n{}",
                               outcome.exit_code, fmt::join(progress().latest, "\n")),
                   kReportIt);
  }
  condense(document, settings_);
  mask_.apply(document);
  add_tail(document);
  return document;
}

void Job::note(std::string_view line) {
  // Of a progress bar, the last drawing.
  const auto drawings = support::split_lines(support::trim(line));
  if (drawings.empty()) return;
  std::string text = mask_(drawings.back()).substr(0, kLongestLine);
  const std::scoped_lock lock(mutex_);
  ++progress_.count;
  if (progress_.latest.size() == kKeptLines) progress_.latest.erase(progress_.latest.begin());
  progress_.latest.push_back(std::move(text));
}

Json failure(std::string_view cause, std::string_view next_step) {
  return {{"error", {{"cause", cause}, {"next_step", next_step}}}};
}

}  // namespace tpuport::mcp
