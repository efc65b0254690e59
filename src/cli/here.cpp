#include "cli/here.hpp"

#include <fmt/format.h>

#include <csignal>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::cli {

ExitCode run_here(const commands::HereOptions& options, bool is_dry, const Console& console) {
  if (console.wants_json()) {
    throw support::Error("with --here, the output is the job's own",
                         "Leave --output-format out, and use the exit code.");
  }
  const commands::HereJob job = commands::plan_here(options);
  if (is_dry) {
    std::string line;
    for (const auto& [name, value] : job.variables)
      line += fmt::format("{}={} ", name, support::shell_quote(value));
    line += support::shell_join(job.words) + "\n";
    console.print(support::printable(line, "\n"));
    return ExitCode::fine;
  }
  const int status = commands::run_here(job);
  if (status == 0) return ExitCode::fine;
  if (job.own_checkpoints && std::filesystem::exists(*job.own_checkpoints)) {
    console.reporter()(fmt::format("the same command goes on from what is saved in {}",
                                   support::display_path(*job.own_checkpoints)));
  }
  const bool was_stopped = status == 128 + SIGTERM || status == 128 + SIGINT;
  return was_stopped ? ExitCode::inconclusive : ExitCode::findings;
}

}  // namespace tpuport::cli
