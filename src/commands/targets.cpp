#include "commands/targets.hpp"

#include "commands/catalogue.hpp"

namespace tpuport::commands {

Targets choose_targets(std::span<const std::filesystem::path> paths,
                       const finding::Selectors& selectors) {
  Targets targets = {
      .discovery = project::discover(paths),
      .selection = {all_rules(), project::load_config(paths.empty() ? "." : paths.front()),
                    selectors}};
  targets.selection.drop_excluded(targets.discovery);
  return targets;
}

}  // namespace tpuport::commands
