// Each rate is the best of a few tries, since other work can only lower it.
#include "runtime/cpu/Limits.h"

#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {

/// On a virtual machine, a new process can run at half speed for its first tenths of a second.
static constexpr double thorough = 0.3;

/// `task` returns the amount of work that it did.
template <typename Task>
static double bestRate(Threads &threads, int64_t tasks, double seconds, const Task &task) {
  double best = 0;
  const Stopwatch all;
  for (int attempt = 0; attempt < 4 || all.seconds() < seconds; ++attempt) {
    std::atomic<int64_t> done = 0;
    const Stopwatch stopwatch;
    threads.forEach(tasks, [&](int64_t index, int) { done += task(index); });
    best = std::max(best, static_cast<double>(done) / stopwatch.seconds());
  }
  return best;
}

Limits measureLimits(Threads &threads, PeakLoop fp32, PeakLoop bf16) {
  const auto flopRate = [&](PeakLoop loop) {
    return bestRate(threads, 8 * threads.count(), thorough, [&](int64_t) { return loop(1 << 19); });
  };
  Limits limits;
  limits.fp32 = flopRate(fp32);
  limits.half = bf16 ? flopRate(bf16) : 0;

  // An in-place update reads and writes each byte once, with no hidden read of a separate
  // destination. A core needs several memory streams to reach its peak bandwidth, as in AdamW.
  constexpr int64_t pieces = 256, streams = 4, streamFloats = (1 << 16) + 272;
  std::vector<float> memory(pieces * streams * streamFloats);
  limits.bandwidth = bestRate(threads, pieces, thorough, [&](int64_t index) {
    float *piece = memory.data() + index * streams * streamFloats;
    for (int64_t i = 0; i < streamFloats; ++i)
      for (int64_t stream = 0; stream < streams; ++stream)
        piece[stream * streamFloats + i] += 1;
    return 2 * streams * streamFloats * int64_t{sizeof(float)};
  });
  return limits;
}

double PeakWatch::sample(Threads &threads) {
  if (best == 0 || sinceLast.seconds() > 0.5) {
    best = std::max(best,
                    bestRate(threads, threads.count(), 0, [&](int64_t) { return loop(1 << 17); }));
    sinceLast = Stopwatch();
  }
  return best;
}

} // namespace gptc::cpu
