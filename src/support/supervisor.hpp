#pragma once

namespace tpuport::support {

/// What the supervisor starts. Everything is prepared before the fork.
struct Launch {
  const char* program = nullptr;
  char* const* arguments = nullptr;
  char* const* environment = nullptr;
  const char* directory = nullptr;
  int input = -1;
  int output = -1;
  int errors = -1;
  /// A socket to the parent. Its closing ends the program; an `Ending` is sent back on it.
  int lifeline = -1;
  /// From SIGTERM to SIGKILL.
  int grace_milliseconds = 0;
};

struct Ending {
  /// As waitpid gives it.
  int status = 0;
  /// The errno of a program that could not be started.
  int start_error = 0;
};

/// The body of a forked process that stands between tpuport and a program. A process group is not
/// enough to end a tree, because torchrun gives each worker a session of its own; on Linux the
/// supervisor inherits every orphan below it, and ends them all before it exits.
[[noreturn]] void supervise(const Launch& launch);

}  // namespace tpuport::support
