// Integer prefix sums across a warp or a block.
#pragma once

#include "runtime/cuda/Reduce.h"
#include "runtime/cuda/Vector.h"

namespace gptc::cuda {

struct Scanned {
  int before; ///< The sum over the threads before this one.
  int total;
};

GPTC_DEVICE Scanned scanWarp(int value) {
  Scanned sums{0, value};
  GPTC_UNROLL
  for (int flip = 1; flip < warpThreads; flip *= 2) {
    const int other = bitCast<int>(shuffleXor(wholeWarp, bitCast<float>(sums.total), flip));
    sums.before += laneOfWarp() & flip ? other : 0;
    sums.total += other;
  }
  return sums;
}

/// The contiguous range [first, end) of `count` items that thread `index` of `threads` handles. The
/// range may be empty.
struct Share {
  GPTC_DEVICE Share(int count, int index, int threads) {
    const int each = (count + threads - 1) / threads;
    first = index * each;
    end = first + each < count ? first + each : count;
  }

  int first, end;
};

/// A block-wide exclusive scan. Calls `take(i, sum of the values before i)` for each of `count`
/// values, and returns their total. `take` may overwrite `values[i]`. `ofWarp` is one integer of
/// shared memory per warp; there is no closing barrier, so it cannot be reused without one.
template <int Threads, typename Take>
GPTC_DEVICE int scanBlock(const int32_t *values, int count, int32_t *ofWarp, Take take) {
  const Share share(count, threadIdx.x, Threads);
  int own = 0;
  for (int i = share.first; i < share.end; ++i)
    own += loadScalar(values + i);
  const Scanned inWarp = scanWarp(own);
  const int warp = threadIdx.x / warpThreads;
  if (laneOfWarp() == 0)
    ofWarp[warp] = inWarp.total;
  syncBlock();

  Scanned sums{inWarp.before, 0};
  GPTC_UNROLL
  for (int other = 0; other < Threads / warpThreads; ++other) {
    sums.before += other < warp ? ofWarp[other] : 0;
    sums.total += ofWarp[other];
  }
  for (int i = share.first; i < share.end; ++i) {
    const int value = loadScalar(values + i);
    take(i, sums.before);
    sums.before += value;
  }
  return sums.total;
}

} // namespace gptc::cuda
