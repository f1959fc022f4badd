// Each rate is the best of a few tries, since other work can only lower it.
#include "runtime/cpu/Limits.h"

#include "runtime/cpu/Threads.h"
#include "support/base/Stopwatch.h"

#include <algorithm>

namespace gptc::cpu {

/// `task` returns the amount of work that it did.
template <typename Task>
static double bestRate(Threads &threads, int64_t tasks, const Task &task) {
  double best = 0;
  // On a virtual machine, a new process can run at half speed for its first tenths of a second.
  constexpr double seconds = 0.3;
  const Stopwatch all;
  for (int attempt = 0; attempt < 4 || all.seconds() < seconds; ++attempt) {
    std::atomic<int64_t> done = 0;
    const Stopwatch stopwatch;
    threads.forEach(tasks, [&](int64_t index, int) { done += task(index); });
    best = std::max(best, static_cast<double>(done) / stopwatch.seconds());
  }
  return best;
}

Limits measureLimits(Threads &threads, FmaLoop fmas) {
  Limits limits;
  limits.fp32 = bestRate(threads, 8 * threads.count(), [&](int64_t) { return fmas(1 << 19); });

  // An in-place update reads and writes each byte once, with no hidden read of a separate
  // destination. A core needs several memory streams to reach its peak bandwidth, as in AdamW.
  constexpr int64_t pieces = 256, streams = 4, streamFloats = (1 << 16) + 272;
  std::vector<float> memory(pieces * streams * streamFloats);
  limits.bandwidth = bestRate(threads, pieces, [&](int64_t index) {
    float *piece = memory.data() + index * streams * streamFloats;
    for (int64_t i = 0; i < streamFloats; ++i)
      for (int64_t stream = 0; stream < streams; ++stream)
        piece[stream * streamFloats + i] += 1;
    return 2 * streams * streamFloats * int64_t{sizeof(float)};
  });
  return limits;
}

} // namespace gptc::cpu
