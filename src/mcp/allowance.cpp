#include "mcp/allowance.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cloud/record.hpp"
#include "commands/run.hpp"
#include "fit/chips.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::mcp {
namespace {

constexpr double kSecondsPerHour = 3600;

double list_price(const std::string& slice) {
  const auto price = fit::Prices().of(fit::parse_slice(slice), fit::Provisioning::on_demand);
  if (price) return price->per_hour;
  throw support::Error(fmt::format("no list price is known for {}, so no cap can be kept", slice),
                       "Choose another chip, or ask the user to use `tpuport run`.");
}

double charge(const cloud::Record& run) {
  const cloud::Seconds promised = run.closed == 0 ? run.deadline - run.began : 0;
  const auto seconds = static_cast<double>(std::max(promised, run.machine_seconds()));
  return list_price(run.order.slice) * seconds / kSecondsPerHour;
}

}  // namespace

Allowance::Allowance(const Settings& settings) : settings_(settings), started_(cloud::now()) {}

double Allowance::left() const {
  if (!settings_.max_cost) return 0;
  double left = *settings_.max_cost;
  std::vector<std::string> unreadable;
  for (const cloud::Record& run : cloud::load_records(unreadable)) {
    const bool is_recent = run.closed == 0 || run.closed >= started_;
    if (is_recent && run.is_rented() && is_own_run(run.results, settings_)) left -= charge(run);
  }
  if (unreadable.empty()) return std::max(left, 0.0);
  throw support::Error("what has been spent is not known: " + unreadable.front(),
                       "Ask the user to look at `tpuport status`.");
}

void Allowance::admit(const Json& arguments) const {
  if (!settings_.max_cost) {
    throw support::Error("this server may not spend money",
                         "Show the user the plan. They can run it with `tpuport run`, or start "
                         "this server as `tpuport mcp --max-cost USD`.");
  }
  const double wanted = arguments.at("max_cost");
  if (const double available = left(); wanted > available) {
    throw support::Error(
        fmt::format("max_cost is ${:.2f}, and ${:.2f} is left of the ${:.2f} that the user allowed",
                    wanted, available, *settings_.max_cost),
        "Ask for less, end an open run with the down tool, or ask the user to raise --max-cost.");
  }
}

void limit_hours(Json& arguments) {
  if (!arguments.contains("max_cost")) return;
  const double cost = arguments["max_cost"];
  if (cost <= 0) throw support::Error(fmt::format("max_cost is {}", cost), "Give more than 0.");
  const double hours = cost / list_price(arguments.value("chip", commands::MachineOptions().chip));
  arguments["max_hours"] = std::min(hours, arguments.value("max_hours", hours));
}

bool is_own_run(const std::string& results, const Settings& settings) {
  return support::is_within(results, settings.root);
}

std::string own_run_named(const std::string& name, const Settings& settings) {
  const cloud::Record run = cloud::choose_record(name);
  if (is_own_run(run.results, settings)) return run.name;
  throw support::Error(fmt::format("{} is not a run of this project", run.name),
                       "The status tool lists those that are.");
}

}  // namespace tpuport::mcp
