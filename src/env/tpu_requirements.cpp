#include "env/tpu_requirements.hpp"

#include <fmt/format.h>

#include <set>

#include "env/choice.hpp"
#include "env/plan.hpp"
#include "support/error.hpp"
#include "support/terminal.hpp"

namespace tpuport::env {

std::optional<TpuRequirements> tpu_requirements(const std::filesystem::path& root) {
  Needs needs;
  try {
    needs = read_needs(root, root, {});
  } catch (const support::Error&) {
    return std::nullopt;  // `audit` names the malformed file, which is no reason not to port.
  }
  const Plan plan =
      make_plan({.declared = needs.declared}, {.stack = stack_of(needs), .tpu = true});
  std::string departures;
  for (const Departure& departure : plan.departures) {
    if (departure.is_forced) {
      departures += fmt::format("# {}: {}\n", support::printable(departure.requirement),
                                support::printable(departure.reason));
    }
  }
  if (departures.empty()) return std::nullopt;
  std::string text = "# This project's requirements, as a TPU machine needs them.\n" + departures;
  for (const std::string& package : plan.packages) text += package + "\n";
  std::set<std::filesystem::path> sources;
  for (const project::Requirement& requirement : needs.declared) sources.insert(requirement.path);
  return TpuRequirements{std::move(text), {sources.begin(), sources.end()}};
}

}  // namespace tpuport::env
