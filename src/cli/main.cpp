#include <exception>
#include <filesystem>
#include <utility>

#include "cli/parser.hpp"
#include "fit/worker.hpp"
#include "support/error.hpp"

int main(int argc, char** argv) {
  using namespace tpuport;

  if (argc == 3 && argv[1] == fit::kWorkerFlag) fit::run_worker(argv[2]);

  cli::Invocation invocation;
  const auto console = [&] { return cli::Console(invocation.format, invocation.color); };
  try {
    cli::parse({argv + 1, argv + argc}, invocation);
    for (const std::string& note : invocation.notes) console().progress(note);
    if (invocation.command) return std::to_underlying(invocation.command->run(console()));
    console().print(invocation.text);
    return std::to_underlying(cli::ExitCode::fine);
  } catch (const support::Error& error) {
    console().fail(invocation.name, error.what(), error.next_step());
  } catch (const std::filesystem::filesystem_error& error) {
    console().fail(invocation.name, error.what(), "Check the path and its permissions.");
  } catch (const std::exception& error) {
    console().fail(invocation.name, error.what(),
                   "This is a fault in tpuport. Please report it, with the command that you ran.");
  }
  return std::to_underlying(cli::ExitCode::error);
}
