#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cloud/cargo.hpp"
#include "cloud/delivery.hpp"
#include "cloud/observer.hpp"
#include "cloud/record.hpp"
#include "fit/chips.hpp"

namespace tpuport::commands {

/// Which TPU, and in whose name.
struct MachineOptions {
  std::string chip = "v6e-1";
  /// auto, compute, tpu-vm or queued.
  std::string route = "auto";
  bool on_demand = false;
  bool flex_start = false;
  std::optional<std::string> project;
  /// What of it the user chose; the rest is worked out.
  cloud::Order order;
};

/// With zones and runtime, but without a project or an owner.
cloud::Order order_from(const MachineOptions& options);

struct RunOptions {
  /// Without a script line, the machine is only set up, as for `up`.
  cloud::JobOptions job;
  cloud::CargoOptions cargo;
  MachineOptions machine;
  /// A machine of the user's, instead of a rented one.
  std::optional<std::string> host;
  std::optional<double> max_hours;
  /// In US dollars.
  std::optional<double> max_cost;
  std::optional<std::string> bucket;
  /// The names of variables to pass on.
  std::vector<std::string> variables;
  /// The folder in which each run gets one of its own.
  std::string results = "tpuport-results";
  /// The results of an earlier run, to go on from.
  std::optional<std::string> from;
  bool detach = false;
  /// Plans without gcloud or an account.
  bool dry_run = false;
};

/// What a user agrees to. Making it creates and stores nothing.
struct RunPlan {
  RunOptions options;
  cloud::Record record;
  cloud::Selection selection;
  /// 0 for no limit.
  cloud::Seconds duration = 0;
  std::optional<fit::Price> price;
  /// At the price on demand, which a Spot price does not pass.
  std::optional<double> most_cost;
  /// A bucket that has to be made first.
  std::optional<std::string> new_bucket;
  std::vector<std::string> warnings;
  /// The gcloud commands that create and delete, for the first zone.
  std::vector<cloud::Words> commands;
};

struct RunResult {
  /// Closed, unless its machine goes on.
  cloud::Record record;
  cloud::Delivery delivery;
};

RunPlan plan_run(const RunOptions& options);

RunResult start_run(const RunPlan& plan, const cloud::Observer& observer);

/// Takes up an open run where it was left, with a new TPU if its own was preempted.
RunResult attach_run(const std::optional<std::string>& name, bool detach,
                     const cloud::Observer& observer);

}  // namespace tpuport::commands
