#include "support/supervisor.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <string>
#include <string_view>
#include <vector>

#include "support/descriptor.hpp"

namespace tpuport::support {
namespace {

constexpr int kPollMilliseconds = 5;

int leading_number(std::string_view text) {
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<int> numbered_entries(const char* folder) {
  std::vector<int> numbers;
  if (DIR* listing = opendir(folder)) {
    while (const dirent* entry = readdir(listing)) {
      if (const int number = leading_number(entry->d_name); number >= 0) numbers.push_back(number);
    }
    closedir(listing);
  }
  return numbers;
}

pid_t parent_of(pid_t process) {
  const Descriptor file(open(("/proc/" + std::to_string(process) + "/stat").c_str(), O_RDONLY));
  std::array<char, 256> buffer = {};
  if (read(file.number(), buffer.data(), buffer.size() - 1) <= 0) return -1;
  // "pid (name) state parent ...", where the name may hold anything.
  const std::string_view line = buffer.data();
  const std::size_t parent = line.rfind(')') + std::string_view(") S ").size();
  return parent < line.size() ? leading_number(line.substr(parent)) : -1;
}

/// Each child that dies hands its own children to this process, so this goes on until none is left.
void end_descendants() {
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    int signalled = 0;
    for (const pid_t process : numbered_entries("/proc")) {
      if (parent_of(process) == getpid() && kill(process, SIGKILL) == 0) ++signalled;
    }
    if (signalled == 0) return;
    while (signalled-- > 0) waitpid(-1, nullptr, 0);
  }
}

void report(int lifeline, const Ending& ending) {
  [[maybe_unused]] const ssize_t ignored = write(lifeline, &ending, sizeof ending);
}

[[noreturn]] void become_program(const Launch& launch) {
  setpgid(0, 0);
  if (launch.directory == nullptr || chdir(launch.directory) == 0) {
    execve(launch.program, launch.arguments, launch.environment);
  }
  report(launch.lifeline, {.start_error = errno});
  _exit(127);
}

void detach(const Launch& launch) {
  setsid();
#ifdef __linux__
  prctl(PR_SET_CHILD_SUBREAPER, 1);
#endif
  dup2(launch.output, STDOUT_FILENO);
  dup2(launch.errors, STDERR_FILENO);
  dup2(launch.input >= 0 ? launch.input : open("/dev/null", O_RDONLY), STDIN_FILENO);
  // The pipes of programs that other threads run must not be held open here.
  for (const int number : numbered_entries("/dev/fd")) {
    if (number > STDERR_FILENO && number != launch.lifeline) close(number);
  }
}

/// Waits for the program; once the lifeline closes, asks it to stop and then makes it.
int wait_for(pid_t program, const Launch& launch) {
  int status = 0;
  int stopping_for = -1;
  while (waitpid(program, &status, WNOHANG) == 0) {
    pollfd watch = {.fd = stopping_for < 0 ? launch.lifeline : -1, .events = POLLIN};
    if (poll(&watch, 1, kPollMilliseconds) > 0) {
      kill(-program, SIGTERM);
      stopping_for = 0;
    } else if (stopping_for >= 0) {
      stopping_for += kPollMilliseconds;
      if (stopping_for >= launch.grace_milliseconds) kill(program, SIGKILL);
    }
  }
  return status;
}

}  // namespace

void supervise(const Launch& launch) {
  detach(launch);
  const pid_t program = fork();
  if (program == 0) become_program(launch);
  if (program < 0) {
    report(launch.lifeline, {.start_error = errno});
    _exit(1);
  }
  setpgid(program, program);
  const int status = wait_for(program, launch);
  kill(-program, SIGKILL);
  end_descendants();
  report(launch.lifeline, {.status = status});
  _exit(0);
}

}  // namespace tpuport::support
