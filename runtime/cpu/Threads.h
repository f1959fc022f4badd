// The threads that run every CPU kernel.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

namespace gptc::cpu {

/// A few microseconds of elementwise work, which is what it takes to repay waking a thread.
inline constexpr int64_t elementsPerTask = 16384;

class Threads {
public:
  /// `count` includes the calling thread. The other threads spin briefly when they run out of work,
  /// and then sleep.
  explicit Threads(int count);
  Threads(const Threads &) = delete;
  Threads &operator=(const Threads &) = delete;
  ~Threads() { dismiss(); }

  int count() const { return static_cast<int>(shares.size()); }

  /// Calls `task(index, thread)` once for each index below `tasks`, with denormals flushed to zero,
  /// and waits. Which thread takes which index varies, so use `thread` only to pick scratch memory.
  /// A single task runs on the caller and wakes nobody. A task must not throw.
  template <typename Task>
  void forEach(int64_t tasks, const Task &task) {
    run(tasks, &task, [](const void *erased, int64_t index, int thread) {
      (*static_cast<const Task *>(erased))(index, thread);
    });
  }

private:
  using Invoker = void (*)(const void *task, int64_t index, int thread);

  /// Decides how long a thread spins before it sleeps. On a contended core it does not spin at all,
  /// since spinning would use up the thread's share of the core.
  class SpinPolicy {
  public:
    SpinPolicy();
    std::chrono::nanoseconds spinTime();

  private:
    std::optional<std::chrono::nanoseconds> stated; ///< Set by OMP_WAIT_POLICY.
    std::chrono::steady_clock::time_point lastLook = std::chrono::steady_clock::now();
    std::chrono::nanoseconds lastDelay{};
    bool contended = true; ///< Assumed until the first measurement shows otherwise.
  };

  /// The range of task indices that a thread starts with. Aligned to avoid false sharing.
  struct alignas(128) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  /// A number that threads can wait on.
  struct alignas(128) Counter {
    std::atomic<uint32_t> value = 0, sleepers = 0;

    /// Returns once `value` differs from `old`.
    void awaitChange(uint32_t old, std::chrono::nanoseconds spinTime);
    void wakeSleepers();
  };

  void run(int64_t tasks, const void *work, Invoker invoker);
  void takeTasks(int thread);
  void help(int thread);
  void dismiss();

  std::vector<Share> shares;
  const void *task = nullptr;
  Invoker invoke = nullptr;
  SpinPolicy callersPolicy;
  Counter phase;   ///< Odd while tasks may be taken.
  Counter helping; ///< The number of helper threads that may be running a task.
  std::atomic<bool> ending = false;
  std::vector<std::jthread> helpers; ///< Last, so that they end before the rest is destroyed.
};

} // namespace gptc::cpu
