#include "cloud/run/driver.hpp"

#include <fmt/format.h>

#include "cloud/batch/batch_driver.hpp"
#include "cloud/gcp/bucket.hpp"
#include "cloud/run/connection_recovery.hpp"
#include "cloud/run/worker_group.hpp"
#include "cloud/transfer/staging.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::cloud {
namespace {

namespace fs = std::filesystem;

constexpr int kCopyTries = 3;
constexpr std::size_t kLinesOfFailure = 30;

class Driver {
 public:
  Driver(Record& record, Goal goal, const Observer& observer)
      : record_(record),
        goal_(goal),
        observer_(observer),
        provisioner_(record, observer),
        recovery_(record, provisioner_, observer),
        worker_group_(record, observer),
        mirror_(mirror_of(record)) {}

  Delivery drive() {
    const InterruptCatcher catcher(is_ending() ? fs::path() : record_.stop_file());
    try {
      return pursue();
    } catch (const Interrupted& interruption) {
      if (is_ending()) throw;
      const Interruption kind = interruption.kind();
      const bool may_leave = kind == Interruption::hang_up ? is_started_.load()
                                                           : kind == Interruption::termination &&
                                                                 goal_ != Goal::finish_or_stop;
      if (may_leave && can_go_on_alone()) return {};
      if (kind == Interruption::hang_up) {
        // Without a terminal it gets the job started, and stays if nothing else keeps the output.
        if (keeps_output()) goal_ = Goal::detach;
        return drive();
      }
      observer_.warn(
          record_.is_rented()
              ? "stopping the job and deleting the TPU; another Ctrl-C would leave it running"
              : "stopping the job");
      goal_ = Goal::stop;
      return pursue();
    }
  }

 private:
  [[nodiscard]] bool is_ending() const { return goal_ == Goal::stop || goal_ == Goal::discard; }
  [[nodiscard]] bool keeps_output() const {
    return !record_.is_rented() || !record_.bucket.empty();
  }
  [[nodiscard]] bool can_go_on_alone() const {
    return record_.has_job() && record_.outcome.ending.empty() && keeps_output();
  }

  Delivery pursue() {
    try {
      while (record_.outcome.ending.empty() && !is_left_running_) advance();
    } catch (const Interrupted&) {
      throw;
    } catch (const support::Error& error) {
      abandon(error);
    } catch (const std::exception& error) {
      abandon(support::Error(error.what(), "Check the path and the room on the disk."));
    }
    return is_left_running_ ? Delivery() : conclude();
  }

  /// A machine with a job on it may hold the only copy of its work. Any other is deleted.
  [[noreturn]] void abandon(const support::Error& error) {
    if (record_.has_job()) {
      throw support::Error(
          fmt::format("{}\nNothing was deleted: the machine may hold results{}.", error.what(),
                      record_.is_rented() ? ", and it costs money" : ""),
          fmt::format("{1} Then `tpuport run --attach {0}` goes on, `tpuport down {0}` ends the "
                      "run, and with --discard it gives the results up.",
                      record_.name, error.next_step()));
    }
    const bool has_work = record_.has_work();
    try {
      // After a preemption the run stays open, so that it can be attached again.
      if (has_work) {
        give_back();
      } else {
        record_.end({.ending = "failed", .cause = error.what()});
        conclude();
      }
    } catch (const Interrupted&) {
      throw;
    } catch (const support::Error& second) {
      observer_.warn(fmt::format("{} `tpuport down {}` tries again.", second.what(), record_.name));
    }
    if (!has_work) throw support::Error(error.what(), error.next_step());
    throw support::Error(
        error.what(),
        fmt::format("{} Then `tpuport run --attach {}` goes on from the last checkpoint.",
                    error.next_step(), record_.name));
  }

  void advance() {
    if (goal_ == Goal::discard || (is_ending() && !record_.has_job()))
      return record_.end({.ending = "stopped"});
    if (record_.machine() == nullptr) return get_machine();
    if (record_.is_rented() && record_.machine()->workers.empty()) return take_up_creation();
    try {
      if (!record_.has_job()) launch();
      if (is_ending()) worker_group_.stop();
      follow();
    } catch (const Disconnected& lost) {
      const bool is_known = record_.is_rented() || record_.has_job() || has_connected_;
      if (is_known && recovery_.recover(lost, is_ending())) return;
      if (record_.has_job() && record_.worker_count() > 1) worker_group_.salvage();
      throw;
    }
  }

  void get_machine() {
    read_secrets(record_.secrets);
    recovery_.reset();
    is_started_ = false;
    record_.read_extension();
    if (!record_.bucket.empty()) {
      stage_outputs(record_, mirror_);
      stage_data(record_, observer_);
    }
    if (!record_.is_rented()) {
      record_.machines.push_back(
          {.asked = now(), .ready = now(), .workers = workers_of_host(record_.host)});
      record_.save();
    } else if (provisioner_.acquire()) {
      observer_.progress("waiting for SSH");
    } else {
      record_.end({.ending = "deadline"});
    }
  }

  /// For a machine that an earlier process asked for and did not live to see.
  void take_up_creation() {
    try {
      provisioner_.await_machine();
    } catch (const GcloudError&) {
      provisioner_.release();
    }
  }

  void launch() {
    read_secrets(record_.secrets);
    follow_machine(record_, observer_);
    worker_group_.upload();
    has_connected_ = true;
    observer_.progress("uploaded the project");
    const bool acts_alone = !record_.bucket.empty();
    worker_group_.start(acts_alone ? provisioner_.delete_line(record_.machine()->place) : Words());
    is_started_ = true;
  }

  /// A lost connection is the caller's to fix; what else goes wrong in a copy is tried again.
  auto with_retries(const auto& copy) {
    for (int tries = 1;; ++tries) {
      try {
        return copy();
      } catch (const Interrupted&) {
        throw;
      } catch (const Disconnected&) {
        throw;
      } catch (const std::runtime_error& error) {
        if (tries == kCopyTries) throw;
        observer_.warn(fmt::format("fetching failed, and is tried again: {}", error.what()));
      }
      pause(tries);
    }
  }

  void follow() {
    const JobState state = with_retries([&] {
      const bool is_by_hand = record_.job.words.empty() && !is_ending();
      return worker_group_.follow(
          {.leaves = goal_ == Goal::detach || is_by_hand, .on_contact = [&] {
             recovery_.reset();
             is_started_ = true;
           }});
    });
    const bool is_set_up = state.ending == "finished" && record_.job.words.empty();
    if (state.stage.empty()) {
      // The start never arrived.
      record_.machine()->has_job = false;
    } else if (state.ending.empty() || (is_set_up && !is_ending())) {
      is_left_running_ = true;
    } else if (state.ending == "shutdown" && record_.is_rented()) {
      recovery_.wait_for_shutdown(is_ending());
    } else if (state.rebooted && record_.is_rented() && !is_ending()) {
      observer_.warn(
          "the machine restarted; the job goes on from its last checkpoint, on a new TPU");
      ++record_.preemptions;
      provisioner_.release();
    } else if (state.ending == "deadline" && !is_ending() && record_.was_extended()) {
      observer_.progress(kExtended);
      provisioner_.release();
    } else {
      record_.end(state);
    }
  }

  void give_back() {
    if (record_.is_rented()) return provisioner_.release();
    if (record_.machine() == nullptr) return;
    try {
      if (record_.has_job() || has_connected_) worker_group_.forget();
    } catch (const Disconnected&) {
      observer_.warn(fmt::format("~/.tpuport/runs/{} stays on {}", record_.name, record_.host));
    }
    provisioner_.mark_gone(now());
  }

  [[nodiscard]] fs::path log_of(std::size_t worker) const {
    return mirror_.of_worker(worker).log(record_.machines.size());
  }

  [[nodiscard]] std::size_t size_of_log(std::size_t worker) const {
    return fs::exists(log_of(worker)) ? fs::file_size(log_of(worker)) : 0;
  }

  /// Only the first worker's log is streamed, and a machine may delete itself before all of it is.
  void show_end_of_log(std::size_t streamed) const {
    const std::size_t worker = record_.outcome.worker.value_or(0);
    const std::size_t shown = worker == 0 ? streamed : 0;
    if (size_of_log(worker) <= shown) return;
    const std::string log = support::read_file(log_of(worker)).erase(0, shown);
    const auto lines = support::split_lines(log);
    const std::string prefix = worker == 0 ? "" : fmt::format("[worker {}] ", worker);
    for (const auto line : std::span(lines).last(std::min(lines.size(), kLinesOfFailure)))
      observer_.log(fmt::format("{}{}\n", prefix, line));
  }

  /// By now the output is in the mirror or the bucket, so the machine goes first.
  Delivery conclude() {
    std::exception_ptr undeleted;
    try {
      give_back();
    } catch (const Interrupted&) {
      throw;
    } catch (const support::Error&) {
      undeleted = std::current_exception();
    }
    const std::size_t streamed = size_of_log(0);
    if (!record_.bucket.empty() && record_.has_work() && goal_ != Goal::discard)
      with_retries([&] { download_bucket(record_, mirror_); });
    if (record_.outcome.ending == "failed") show_end_of_log(streamed);
    Delivery delivery = deliver_results(record_, mirror_);
    if (undeleted) std::rethrow_exception(undeleted);

    close_run(record_);
    return delivery;
  }

  Record& record_;
  Goal goal_;
  const Observer& observer_;
  Provisioner provisioner_;
  ConnectionRecovery recovery_;
  WorkerGroup worker_group_;
  Mirror mirror_;
  bool has_connected_ = false;
  /// Whether the start is known to have arrived.
  std::atomic<bool> is_started_ = false;
  bool is_left_running_ = false;
};

}  // namespace

Delivery drive(Record& record, Goal goal, const Observer& observer) {
  if (record.is_batch()) return drive_batch(record, goal, observer);
  return Driver(record, goal, observer).drive();
}

void close_run(Record& record) {
  record.closed = now();
  record.save();
  mirror_of(record).empty();
  for (const char* name : {"code", "cargo.json", "key", "preview", "staging"})
    fs::remove_all(record.folder() / name);
}

Delivery deliver_results(const Record& record, const Mirror& mirror) {
  return deliver(mirror, record.results, record.folder() / "delivered.json");
}

}  // namespace tpuport::cloud
