// Software prefetching for attention, where a head's rows lie too far apart for the hardware.
#pragma once

#include "runtime/cpu/Vector.h"

namespace gptc::cpu {

/// A queue of rows of `Bytes` bytes that will be read soon. A tile's GEMM prefetches one row for
/// each register block.
template <int Bytes>
class RowsAhead {
public:
  void clear() { next = end = 0; }

  /// Queues the `count` rows of `matrix` from `first` on. The stride is in bytes.
  void add(const void *matrix, int64_t stride, int64_t first, int count) {
    if (count > 0)
      runs[end++] = {static_cast<const char *>(matrix) + first * stride, stride, count};
  }

  GPTC_INLINE void fetch() {
    if (next == end)
      return;
    Run &run = runs[next];
    --run.count;
#pragma GCC unroll 16
    for (int byte = 0; byte < Bytes; byte += lineFloats * floatBytes)
      prefetch<Cache::Second>(run.first, run.count * run.stride + byte);
    next += run.count == 0;
  }

private:
  struct Run {
    const char *first;
    int64_t stride;
    int count;
  };

  Run runs[4]; ///< K, V and their gradients.
  int next = 0, end = 0;
};

} // namespace gptc::cpu
