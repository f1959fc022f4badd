// The threads that run every CPU kernel.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace gptc::cpu {

/// A few microseconds of elementwise work, which is what it takes to repay waking a thread.
inline constexpr int64_t elementsPerTask = 16384;

class Threads {
public:
  explicit Threads(int count) : shares(count) {}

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

  /// The indices that a thread starts with, on cache lines of their own.
  struct alignas(128) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void run(int64_t tasks, const void *task, Invoker invoke);

  std::vector<Share> shares;
};

} // namespace gptc::cpu
