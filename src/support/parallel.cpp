#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "support/files.hpp"

namespace tpuport::support {
namespace {

/// The calls of one loop, which any thread may make.
class Calls {
 public:
  Calls(std::size_t count, const std::function<void(std::size_t)>& work)
      : count_(count), work_(&work) {}

  /// False when none is left.
  bool make_next() {
    const std::size_t index = next_++;
    if (index >= count_) return false;
    try {
      (*work_)(index);
    } catch (...) {
      next_ = count_;
      std::call_once(first_failure_, [this] { failure_ = std::current_exception(); });
    }
    return true;
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::size_t count_;
  const std::function<void(std::size_t)>* work_;
  std::atomic<std::size_t> next_ = 0;
  std::exception_ptr failure_;
  std::once_flag first_failure_;
};

/// Counts the threads that work for a `parallel_for`.
class Cores {
 public:
  void take() {
    const std::scoped_lock lock(mutex_);
    ++taken_;
  }

  void give_back() {
    const std::scoped_lock lock(mutex_);
    --taken_;
    freed_.notify_all();
  }

  /// False if the thread is to stop.
  bool wait_until_at_most(std::size_t most, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return freed_.wait(lock, stop, [&] { return taken_ <= most; }) && !stop.stop_requested();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any freed_;
  std::size_t taken_ = 0;
};

Cores& cores() {
  static Cores all;
  return all;
}

}  // namespace

std::size_t thread_count() {
  if (const auto setting = environment_variable("TPUPORT_THREADS")) {
    std::size_t count = 0;
    std::from_chars(setting->data(), setting->data() + setting->size(), count);
    if (count > 0) return count;
  }
#ifdef __linux__
  // A batch scheduler grants a few of a node's cores.
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<std::size_t>(CPU_COUNT(&allowed));
  }
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work,
                  std::size_t threads) {
  Calls calls(count, work);
  const auto drain = [&] {
    cores().take();
    while (calls.make_next()) {
    }
    cores().give_back();
  };
  {
    std::vector<std::jthread> workers;
    for (std::size_t i = 1; i < std::min(threads, count); ++i) workers.emplace_back(drain);
    drain();
  }
  calls.throw_failure();
}

struct SpareWork::State {
  State(std::size_t count, std::function<void(std::size_t)> function)
      : work(std::move(function)), calls(count, work) {}

  std::function<void(std::size_t)> work;
  Calls calls;
  std::vector<std::jthread> workers;
};

SpareWork::SpareWork(std::size_t count, std::function<void(std::size_t)> work)
    : state_(std::make_unique<State>(count, std::move(work))) {
  const std::size_t threads = thread_count();
  for (std::size_t i = 1; i < std::min(threads, count + 1); ++i) {
    state_->workers.emplace_back(
        [&calls = state_->calls, most = threads - i](const std::stop_token& stop) {
          while (cores().wait_until_at_most(most, stop) && calls.make_next()) {
          }
        });
  }
}

SpareWork::~SpareWork() = default;

void SpareWork::finish() {
  while (state_->calls.make_next()) {
  }
  state_->workers.clear();
  state_->calls.throw_failure();
}

}  // namespace tpuport::support
