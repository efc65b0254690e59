#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tpuport::support {

/// A program to run, without a shell.
struct Command {
  /// The first is a path, or a name to look up in PATH.
  std::vector<std::string> arguments;
  /// Changes to this process's environment; no value unsets the variable.
  std::map<std::string, std::optional<std::string>> environment;
  /// Empty for the working directory.
  std::filesystem::path directory;
  std::optional<std::chrono::milliseconds> time_limit;
  /// Sends standard error the same way as standard output, in order.
  bool merge_errors = false;
  /// If set, also receives all of the standard output.
  std::filesystem::path output_file;
  /// Called with each line of the standard output.
  std::function<void(std::string_view)> on_line;
  /// Called about ten times a second; returning false ends the program.
  std::function<bool()> keep_running;
  /// Gives the next piece of the standard input, and "" at its end. If not set, the input is empty.
  std::function<std::string()> input;
  /// If set, takes the standard output as it comes, and none of it is kept.
  std::function<void(std::string_view)> on_bytes;
  /// Called with each line of the standard error.
  std::function<void(std::string_view)> on_error_line;
  /// How long a program that is being ended has between SIGTERM and SIGKILL.
  std::chrono::milliseconds grace = std::chrono::seconds(1);
};

struct Outcome {
  /// As a shell reports it: 128 plus the signal's number if one ended the program.
  int exit_code = 0;
  /// The signal that ended the program, or 0.
  int signal = 0;
  bool timed_out = false;
  /// At least the last 8 MiB of each stream.
  std::string output;
  std::string errors;

  [[nodiscard]] bool succeeded() const { return exit_code == 0 && !timed_out; }
};

/// Runs a program to its end. No process that it started outlives the call, even if this process
/// is killed. Throws if the program cannot be started, and after Ctrl-C.
Outcome run(const Command& command);

/// Runs all at once, each with its callbacks on a thread of its own.
std::vector<Outcome> run_together(std::span<const Command> commands);

/// The executable that a shell would run for `name`, as an absolute path.
std::optional<std::filesystem::path> find_program(std::string_view name);

/// The file that this process runs.
std::filesystem::path this_program();

}  // namespace tpuport::support
