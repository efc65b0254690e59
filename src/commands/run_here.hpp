#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tpuport::commands {

struct HereOptions {
  /// The script, `-m module` or a launcher's line, then the script's own arguments.
  std::vector<std::string> script_line;
  std::optional<std::string> python;
  /// By default those of this machine's TPU, or without one as many as the job has ranks.
  std::optional<int> chips;
  bool fsdp = false;
};

/// What `run --here` becomes.
struct HereJob {
  std::vector<std::string> words;
  std::vector<std::pair<std::string, std::string>> variables;
  /// A checkpoint folder that tpuport chose. It is of no use once the job has finished.
  std::optional<std::string> own_checkpoints;
};

/// Runs nothing of the user's. Throws if the job does not suit this machine.
HereJob plan_here(const HereOptions& options);

/// Runs it on this terminal, and passes signals on. Gives its exit status, as a shell would.
int run_here(const HereJob& job);

}  // namespace tpuport::commands
