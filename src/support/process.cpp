#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <array>
#include <csignal>

#include "support/descriptor.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/interrupt.hpp"
#include "support/parallel.hpp"
#include "support/supervisor.hpp"
#include "support/text.hpp"

extern "C" char** environ;

namespace tpuport::support {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kKeptBytes = std::size_t{8} << 20U;
constexpr std::chrono::milliseconds kTick(100);

Error start_error(const Command& command, const std::string& reason) {
  return {fmt::format("cannot run {}: {}", command.arguments.at(0), reason),
          "Check that it is installed and executable."};
}

/// Two connected descriptors: one for this process, one for the supervisor.
struct Channel {
  Descriptor ours;
  Descriptor theirs;

  enum class Kind : std::uint8_t { one_way, two_way };

  Channel(const Command& command, Kind kind) {
    std::array<int, 2> ends = {};
    const int result = kind == Kind::one_way ? pipe(ends.data())
                                             : socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    if (result != 0) throw start_error(command, system_message());
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    ours = Descriptor(ends[0]);
    theirs = Descriptor(ends[1]);
  }
};

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!command.environment.contains(std::string(text.substr(0, text.find('='))))) {
      entries.emplace_back(text);
    }
  }
  for (const auto& [name, value] : command.environment) {
    if (value) entries.push_back(fmt::format("{}={}", name, *value));
  }
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void append_bounded(std::string& kept, std::string_view bytes) {
  kept += bytes;
  if (kept.size() > 2 * kKeptBytes) kept.erase(0, kept.size() - kKeptBytes);
}

/// Passes on the lines that `bytes` completes, and keeps the rest in `partial`.
void give_lines(std::string_view bytes, std::string& partial,
                const std::function<void(std::string_view)>& on_line) {
  if (!on_line) return;
  for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;) {
    on_line(std::exchange(partial, {}).append(bytes.substr(0, end)));
    bytes.remove_prefix(end + 1);
  }
  append_bounded(partial, bytes);
}

/// A started program. Destroying it ends the program and all that it started.
class Child {
 public:
  explicit Child(const Command& command)
      : command_(command),
        input_(command, Channel::Kind::two_way),
        output_(command, Channel::Kind::one_way),
        errors_(command, Channel::Kind::one_way),
        lifeline_(command, Channel::Kind::two_way) {
    open_output_file();
    start();
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    stop();
    while (waitpid(supervisor_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  Outcome wait() {
    const auto started = Clock::now();
    auto next_tick = started;
    // The lifeline becomes readable last, when no process is left that could write.
    while (pump() != Activity::ended) {
      const auto now = Clock::now();
      if (stopping_ || now < next_tick) continue;
      next_tick = now + (kTick / 2);
      outcome_.timed_out = command_.time_limit && now - started >= *command_.time_limit;
      const bool unwanted = command_.keep_running && !command_.keep_running();
      if (outcome_.timed_out || unwanted || is_interrupted()) stop();
    }
    if (!partial_line_.empty()) command_.on_line(partial_line_);
    if (!partial_error_line_.empty()) command_.on_error_line(partial_error_line_);
    read_ending();
    return std::move(outcome_);
  }

 private:
  enum class Activity : std::uint8_t { running, ended };

  void open_output_file() {
    if (command_.output_file.empty()) return;
    write_file(command_.output_file, "");
    output_file_ = Descriptor(open(command_.output_file.c_str(), O_WRONLY | O_CLOEXEC));
  }

  void start() {
    const auto program = find_program(command_.arguments.at(0));
    if (!program) throw start_error(command_, "there is no such program");
    auto arguments = command_.arguments;
    if (arguments[0].contains('/')) arguments[0] = *program;
    auto environment = environment_of(command_);
    const auto argument_pointers = null_terminated(arguments);
    const auto environment_pointers = null_terminated(environment);

    supervisor_ = fork();
    if (supervisor_ < 0) throw start_error(command_, system_message());
    if (supervisor_ == 0) {
      supervise({.program = program->c_str(),
                 .arguments = argument_pointers.data(),
                 .environment = environment_pointers.data(),
                 .directory = command_.directory.empty() ? nullptr : command_.directory.c_str(),
                 .input = command_.input ? input_.theirs.number() : -1,
                 .output = output_.theirs.number(),
                 .errors = (command_.merge_errors ? output_ : errors_).theirs.number(),
                 .lifeline = lifeline_.theirs.number(),
                 .grace_milliseconds = static_cast<int>(command_.grace.count())});
    }
    for (Channel* channel : {&input_, &output_, &errors_, &lifeline_}) channel->theirs.close();
    if (!command_.input) input_.ours.close();
  }

  void stop() {
    stopping_ = true;
    shutdown(lifeline_.ours.number(), SHUT_WR);
  }

  /// Waits up to a tick for output, and passes it on.
  Activity pump() {
    std::array<pollfd, 4> watches = {{{.fd = output_.ours.number(), .events = POLLIN},
                                      {.fd = errors_.ours.number(), .events = POLLIN},
                                      {.fd = lifeline_.ours.number(), .events = POLLIN},
                                      {.fd = input_.ours.number(), .events = POLLOUT}}};
    if (poll(watches.data(), watches.size(), kTick.count()) <= 0) return Activity::running;
    if (watches[0].revents != 0) take_output(read_some(output_.ours));
    if (watches[1].revents != 0) take_errors(read_some(errors_.ours));
    if (watches[3].revents != 0) give_input();
    const bool is_quiet = watches[0].revents == 0 && watches[1].revents == 0;
    return is_quiet && watches[2].revents != 0 ? Activity::ended : Activity::running;
  }

  /// Through a socket, which unlike a pipe can be written without the risk of SIGPIPE.
  void give_input() {
    if (unsent_.empty()) unsent_ = piece_ = command_.input();
    const ssize_t count = unsent_.empty() ? 0
                                          : send(input_.ours.number(), unsent_.data(),
                                                 unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) {
      unsent_.remove_prefix(static_cast<std::size_t>(count));
    } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
      input_.ours.close();
    }
  }

  std::string_view read_some(Descriptor& stream) {
    const ssize_t count = read(stream.number(), buffer_.data(), buffer_.size());
    if (count > 0) return {buffer_.data(), static_cast<std::size_t>(count)};
    if (count == 0 || errno != EINTR) stream.close();
    return {};
  }

  void take_output(std::string_view bytes) {
    if (command_.on_bytes) {
      command_.on_bytes(bytes);
      return;
    }
    append_bounded(outcome_.output, bytes);
    if (!command_.output_file.empty() && !output_file_.write_all(bytes)) {
      throw Error(
          fmt::format("cannot write {}: {}", command_.output_file.string(), system_message()),
          "Check that the disk has room.");
    }
    give_lines(bytes, partial_line_, command_.on_line);
  }

  void take_errors(std::string_view bytes) {
    append_bounded(outcome_.errors, bytes);
    give_lines(bytes, partial_error_line_, command_.on_error_line);
  }

  void read_ending() {
    // If nothing comes, the supervisor itself was killed.
    Ending ending = {.status = SIGKILL};
    [[maybe_unused]] const ssize_t ignored = read(lifeline_.ours.number(), &ending, sizeof ending);
    if (ending.start_error != 0) {
      throw start_error(command_, std::generic_category().message(ending.start_error));
    }
    outcome_.signal = WIFSIGNALED(ending.status) ? WTERMSIG(ending.status) : 0;
    outcome_.exit_code = outcome_.signal != 0 ? 128 + outcome_.signal : WEXITSTATUS(ending.status);
  }

  const Command& command_;
  Channel input_;
  Channel output_;
  Channel errors_;
  Channel lifeline_;
  Descriptor output_file_;
  pid_t supervisor_ = -1;
  bool stopping_ = false;
  std::array<char, 65536> buffer_ = {};
  std::string piece_;
  std::string_view unsent_;
  std::string partial_line_;
  std::string partial_error_line_;
  Outcome outcome_;
};

bool is_executable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

Outcome run(const Command& command) {
  const InterruptGuard guard;
  Outcome outcome = Child(command).wait();
  if (is_interrupted()) throw Error("interrupted", "Run the command again.");
  return outcome;
}

std::vector<Outcome> run_together(std::span<const Command> commands) {
  std::vector<Outcome> outcomes(commands.size());
  parallel_for(
      commands.size(), [&](std::size_t i) { outcomes[i] = run(commands[i]); }, commands.size());
  return outcomes;
}

std::optional<fs::path> find_program(std::string_view name) {
  if (name.contains('/')) {
    return is_executable(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  const std::string search_path = environment_variable("PATH").value_or("/usr/bin:/bin");
  for (const std::string_view folder : split(search_path, ':')) {
    if (const fs::path path = fs::path(folder) / name; is_executable(path))
      return fs::absolute(path);
  }
  return std::nullopt;
}

fs::path this_program() {
#ifdef __APPLE__
  std::array<char, 4096> path = {};
  auto size = static_cast<std::uint32_t>(path.size());
  _NSGetExecutablePath(path.data(), &size);
  return fs::canonical(path.data());
#else
  return fs::read_symlink("/proc/self/exe");
#endif
}

}  // namespace tpuport::support
