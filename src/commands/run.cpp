#include "commands/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cloud/bucket.hpp"
#include "cloud/driver.hpp"
#include "cloud/endpoint.hpp"
#include "cloud/rental.hpp"
#include "support/files.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;
using fit::Provisioning;
using support::Error;

constexpr double kSecondsPerHour = 3600;
/// The default limit, and the longest run that may do without a bucket.
constexpr double kShortRunHours = 2;
constexpr double kLeastHours = 0.1;
/// Google's limits on a run duration.
constexpr double kMostHours = 120 * 24;
constexpr double kMostFlexHours = 7 * 24;

void require_positive(const std::optional<double>& value, std::string_view option) {
  if (value && !(*value > 0 && *value < 1e9))
    throw Error(fmt::format("{} is {}", option, *value), "Give a number above 0.");
}

/// The price and the time limit. A limit on cost is one on time, since only that can be enforced.
void plan_budget(RunPlan& plan, const fs::path& root) {
  const RunOptions& options = plan.options;
  const cloud::Order& order = plan.record.order;
  const fit::Prices prices(root);
  const fit::Slice slice = fit::parse_slice(order.slice);
  const auto on_demand = prices.of(slice, Provisioning::on_demand);
  plan.price = prices.of(slice, order.provisioning);
  if (!plan.price && on_demand)
    plan.price = {on_demand->per_hour, "the price on demand; " + on_demand->source};
  plan.record.per_hour = plan.price ? plan.price->per_hour : 0;
  const double ceiling = std::max(plan.record.per_hour, on_demand ? on_demand->per_hour : 0);
  if (options.max_cost && ceiling <= 0) {
    throw Error(fmt::format("no price is known for {}, so --max-cost cannot be kept", order.slice),
                "Use --max-hours, or put the price in tpuport.toml.");
  }

  const double most = order.provisioning == Provisioning::flex_start ? kMostFlexHours : kMostHours;
  double hours = options.max_hours.value_or(options.max_cost ? most : kShortRunHours);
  if (options.max_cost) hours = std::min(hours, *options.max_cost / ceiling);
  if (hours < kLeastHours || hours > most) {
    throw Error(fmt::format("the run would be limited to {:.3g} hours", hours),
                fmt::format("Choose --max-hours and --max-cost to allow from {} to {}.",
                            kLeastHours, most));
  }
  plan.duration = static_cast<cloud::Seconds>(hours * kSecondsPerHour);
  if (ceiling > 0) plan.most_cost = ceiling * hours;
}

void plan_bucket(RunPlan& plan) {
  const RunOptions& options = plan.options;
  const bool is_long = static_cast<double>(plan.duration) > kShortRunHours * kSecondsPerHour;
  if (plan.record.job.words.empty() || !(options.bucket || options.detach || is_long)) return;
  std::optional<std::string> url;
  if (options.bucket) {
    url = cloud::parse_bucket(*options.bucket);
  } else if (!options.dry_run) {
    url = cloud::find_own_bucket(plan.record.order);
  }
  if (!url) url = plan.new_bucket = cloud::new_bucket_url(plan.record.order);
  plan.record.bucket = fmt::format("{}/tpuport/{}", *url, plan.record.name);
}

void set_clock(cloud::Record& record, cloud::Seconds duration) {
  record.began = cloud::now();
  record.deadline = duration > 0 ? record.began + duration : 0;
}

void plan_rental(RunPlan& plan, const fs::path& root) {
  const MachineOptions& machine = plan.options.machine;
  cloud::Order& order = plan.record.order;
  plan_budget(plan, root);
  const cloud::Identity identity =
      plan.options.dry_run
          ? cloud::Identity{.project = machine.project.value_or(
                                support::environment_variable("CLOUDSDK_CORE_PROJECT")
                                    .value_or("PROJECT"))}
          : cloud::require_identity(machine.project);
  order.project = identity.project;
  order.owner = identity.owner();
  plan_bucket(plan);
  if (order.api != cloud::Api::compute) {
    plan.warnings.push_back(fmt::format(
        "nothing {} guarantees deletion. A watchdog on the machine deletes it at the "
        "deadline, but only if the machine is alive and has the right to. Check with `tpuport "
        "status`.",
        order.api == cloud::Api::group ? "in a group of instances" : "on the TPU API"));
  }

  set_clock(plan.record, plan.duration);
  const cloud::Observer silent;
  const cloud::Rental rental(plan.record, silent);
  const cloud::Blueprint first = rental.blueprint(order.zones.front());
  if (plan.new_bucket)
    plan.commands = {
        cloud::Gcloud(order.project).line(cloud::create_bucket_words(order, *plan.new_bucket))};
  std::ranges::move(rental.lines(first), std::back_inserter(plan.commands));
}

void plan_host(RunPlan& plan) {
  const RunOptions& options = plan.options;
  if (options.bucket || options.max_cost) {
    throw Error(
        "--bucket and --max-cost are for a rented TPU",
        "Leave them out with --on. The results wait on your machine until they are fetched.");
  }
  cloud::endpoint_of_host(*options.host);
  plan.record.host = *options.host;
  plan.duration =
      static_cast<cloud::Seconds>(std::ceil(options.max_hours.value_or(0) * kSecondsPerHour));
}

cloud::Site site_of(const RunOptions& options, const cloud::Order& order) {
  if (options.host) return {.workers = cloud::workers_of_host(*options.host).size()};
  const fit::Slice slice = fit::parse_slice(order.slice);
  return {.is_rented = true,
          .workers = cloud::host_count(slice),
          .devices = slice.chip_count * slice.chip->devices};
}

/// Better said now than found out on a machine that costs money.
void require_uploaded(const RunPlan& plan, const fs::path& script) {
  if (!script.empty() && !plan.selection.covers(script)) {
    const std::string name = support::display_path(script);
    const auto held =
        std::ranges::find(plan.selection.held_back, name, &project::SkippedFile::display);
    const bool is_held = held != plan.selection.held_back.end();
    throw Error(
        fmt::format("{} would not be uploaded: {}", name, is_held ? held->reason : "it is ignored"),
        is_held ? "See `tpuport audit`. Pass a token in a variable, with --env NAME."
                : "Name it with --data.");
  }
}

/// An argument may name what the job will not find there, or a place that nothing is fetched from.
void check_paths_in_arguments(RunPlan& plan, const fs::path& root) {
  for (const std::string& word : plan.record.job.words) {
    const std::string path = word.substr(word.find('=') + 1);
    if (path.starts_with("/dev/")) continue;
    if (std::error_code ignored; !fs::exists(path, ignored)) {
      const bool leaves = path.starts_with('/') || !support::is_within(path, root);
      if (!leaves || !plan.record.is_rented()) continue;
      plan.warnings.push_back(fmt::format(
          "what the job writes to {} is not fetched, and is lost with the TPU; use a relative "
          "path inside the project",
          path));
    } else if (fs::path(path).is_absolute()) {
      if (!plan.record.is_rented()) continue;
      plan.warnings.push_back(fmt::format(
          "{} is a path on this machine; use a relative one, and send what it holds with --data",
          path));
    } else if (!plan.selection.covers(path) && !fs::is_empty(path)) {
      plan.warnings.push_back(
          fmt::format("{} is not uploaded; if the job reads it, add --data {}", path, path));
    }
  }
}

void plan_cargo(RunPlan& plan, const cloud::PlannedJob& planned) {
  cloud::CargoOptions local = plan.options.cargo;
  cloud::Job& job = plan.record.job;
  const auto is_url = [](const std::string& path) { return path.starts_with("gs://"); };
  std::ranges::copy_if(local.data, std::back_inserter(job.downloads), is_url);
  std::erase_if(local.data, is_url);
  plan.selection = cloud::select_cargo(planned.root, local);
  require_uploaded(plan, planned.script);
  check_paths_in_arguments(plan, planned.root);
  if (!job.proof.empty()) cloud::add_tpuport(plan.selection.cargo);
}

}  // namespace

cloud::Order order_from(const MachineOptions& options) {
  if (options.on_demand && options.flex_start)
    throw Error("--on-demand and --flex-start exclude each other", "Leave one out.");
  cloud::Order order = options.order;
  order.slice = options.chip;
  if (options.on_demand) order.provisioning = Provisioning::on_demand;
  if (options.flex_start) order.provisioning = Provisioning::flex_start;
  order.api = cloud::usual_api(fit::parse_slice(options.chip), order.provisioning);
  for (const cloud::Api api : cloud::kApis) {
    if (cloud::api_name(api) == options.route) order.api = api;
  }
  cloud::complete(order);
  return order;
}

RunPlan plan_run(const RunOptions& options) {
  require_positive(options.max_hours, "--max-hours");
  require_positive(options.max_cost, "--max-cost");
  cloud::read_secrets(options.variables);
  if (options.from && cloud::Mirror(*options.from).outputs().empty()) {
    throw Error(fmt::format("--from {} holds no results", *options.from),
                "Name a run's folder, such as tpuport-results/train-3f9a1c.");
  }
  const cloud::Order order = options.host ? cloud::Order() : order_from(options.machine);
  const cloud::PlannedJob planned = cloud::plan_job(options.job, site_of(options, order));
  if (const int port = planned.job.forward.local;
      port != 0 && !options.dry_run && !cloud::is_free(port))
    throw Error(fmt::format("port {} is taken here", port), "Choose another with --port.");

  RunPlan plan = {.options = options, .record = {.order = order}, .warnings = planned.notes};
  cloud::Record& record = plan.record;
  record.name =
      cloud::new_run_name((planned.script.empty() ? planned.root : planned.script).stem());
  record.job = planned.job;
  record.secrets = options.variables;
  record.results = support::absolute_path(options.results) / record.name;
  if (options.host) plan_host(plan);
  plan_cargo(plan, planned);
  if (!options.host) plan_rental(plan, planned.root);
  return plan;
}

RunResult start_run(const RunPlan& plan, const cloud::Observer& observer) {
  RunResult result = {.record = plan.record};
  cloud::Record& record = result.record;
  // Found out now, not when the results arrive.
  fs::create_directories(fs::path(record.results).parent_path());
  const auto lock = cloud::try_lock(record);
  try {
    cloud::store_cargo(record, plan.selection.cargo);
    if (plan.options.from) cloud::seed(cloud::mirror_of(record), *plan.options.from);
    set_clock(record, plan.duration);
    record.save();
    if (plan.new_bucket) {
      observer.progress("creating " + *plan.new_bucket);
      cloud::Gcloud(record.order.project)
          .text(cloud::create_bucket_words(record.order, *plan.new_bucket));
    }
    if (!record.bucket.empty()) cloud::open_bucket(record);
  } catch (...) {
    fs::remove_all(record.folder());
    throw;
  }
  result.delivery = cloud::drive(
      record, plan.options.detach ? cloud::Goal::detach : cloud::Goal::finish, observer);
  return result;
}

RunResult attach_run(const std::optional<std::string>& name, bool detach,
                     const cloud::Observer& observer) {
  const cloud::Record chosen = cloud::choose_record(name);
  const auto lock = cloud::try_lock(chosen);
  if (!lock) {
    throw Error(fmt::format("another tpuport is attached to {}", chosen.name),
                fmt::format("Watch it with `tpuport logs --follow {}`.", chosen.name));
  }
  // It may have changed before the lock was taken.
  RunResult result = {.record = cloud::choose_record(chosen.name)};
  if (result.record.closed != 0) {
    throw Error(fmt::format("{} is over", chosen.name),
                fmt::format("Go on from its checkpoints with `tpuport run --from {} SCRIPT`.",
                            support::display_path(chosen.results)));
  }
  fs::remove(chosen.stop_file());
  result.delivery =
      cloud::drive(result.record, detach ? cloud::Goal::detach : cloud::Goal::finish, observer);
  return result;
}

}  // namespace tpuport::commands
