#include "mcp/stdio.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "mcp/server.hpp"
#include "support/descriptor.hpp"
#include "support/interrupt.hpp"

namespace tpuport::mcp {
namespace {

constexpr int kBusyTickMilliseconds = 10;
constexpr int kIdleTickMilliseconds = 500;

/// Of a line that is too long, it keeps just enough for the server to see that.
class LineReader {
 public:
  explicit LineReader(Server& server) : server_(server) {}

  /// Gives false at the end of the input.
  bool read_some() {
    const ssize_t count = read(STDIN_FILENO, buffer_.data(), buffer_.size());
    if (count < 0) return errno == EINTR || errno == EAGAIN;
    take(count == 0 ? "\n" : std::string_view(buffer_.data(), static_cast<std::size_t>(count)));
    return count > 0;
  }

 private:
  void take(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::size_t end = bytes.find('\n');
      line_ += bytes.substr(0, std::min(end, kMostMessageBytes + 1 - line_.size()));
      if (end == std::string_view::npos) return;
      server_.handle(std::exchange(line_, {}));
      bytes.remove_prefix(end + 1);
    }
  }

  Server& server_;
  std::array<char, 65536> buffer_ = {};
  std::string line_;
};

}  // namespace

void serve_stdio(Settings settings, std::vector<Tool> tools) {
  // The commands inherit this, so that one whose server was killed can still clean up.
  std::signal(SIGPIPE, SIG_IGN);
  const support::InterruptGuard guard;
  const support::Descriptor output(STDOUT_FILENO);
  bool is_heard = true;
  Server server(std::move(settings), std::move(tools),
                [&](const std::string& message) { is_heard &= output.write_all(message + '\n'); });

  LineReader reader(server);
  while (is_heard && !support::is_interrupted()) {
    pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    const int patience = server.is_busy() ? kBusyTickMilliseconds : kIdleTickMilliseconds;
    if (poll(&input, 1, patience) > 0 && !reader.read_some()) return;
    server.tick();
  }
}

}  // namespace tpuport::mcp
