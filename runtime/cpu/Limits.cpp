// Each rate is the best of a few tries, since other work can only lower it.
#include "runtime/cpu/Limits.h"

#include "runtime/cpu/Threads.h"
#include "support/Stopwatch.h"

#include <algorithm>

namespace gptc::cpu {

/// `task` returns the amount of work that it did.
template <typename Task>
static double bestRate(Threads &threads, int64_t tasks, const Task &task) {
  double best = 0;
  for (int attempt = 0; attempt < 4; ++attempt) {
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

  // Updating in place moves each byte in and out, with no hidden read of a destination.
  constexpr int64_t pieces = 256, pieceFloats = 1 << 18;
  std::vector<float> memory(pieces * pieceFloats);
  limits.bandwidth = bestRate(threads, pieces, [&](int64_t index) {
    float *piece = memory.data() + index * pieceFloats;
    for (int64_t i = 0; i < pieceFloats; ++i)
      piece[i] += 1;
    return 2 * pieceFloats * int64_t{sizeof(float)};
  });
  return limits;
}

} // namespace gptc::cpu
