#pragma once

#include <filesystem>
#include <span>

#include "finding/selection.hpp"
#include "project/files.hpp"

namespace tpuport::commands {

/// The files and the rules that `audit` and `port` work with.
struct Targets {
  project::Discovery discovery;
  finding::Selection selection;
};

/// By the command line, and the configuration nearest to the first path. No path means the working
/// directory.
Targets choose_targets(std::span<const std::filesystem::path> paths,
                       const finding::Selectors& selectors);

}  // namespace tpuport::commands
