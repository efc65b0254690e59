#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace tpuport::support {

/// The cores that this process may use, or $TPUPORT_THREADS.
std::size_t thread_count();

/// Calls `work(0)` to `work(count - 1)` on up to `threads` threads. After a call throws, no more
/// are started, and the first exception is thrown again here.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work,
                  std::size_t threads = thread_count());

/// A `parallel_for` that starts at once, and makes each call only when the thread that started it,
/// and any other `parallel_for`, leave a core free. A call must not wait for other work.
class SpareWork {
 public:
  SpareWork(std::size_t count, std::function<void(std::size_t)> work);
  SpareWork(const SpareWork&) = delete;
  SpareWork(SpareWork&&) = delete;
  SpareWork& operator=(const SpareWork&) = delete;
  SpareWork& operator=(SpareWork&&) = delete;
  /// Drops the calls that have not started.
  ~SpareWork();

  /// Makes the calls that are left, on every core.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tpuport::support
