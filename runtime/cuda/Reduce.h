// Reductions across threads, in a fixed order.
#pragma once

#include "runtime/cuda/Platform.h"

#include <cfloat>

namespace gptc::cuda {

inline constexpr uint32_t wholeWarp = 0xFFFFFFFFU;

GPTC_DEVICE int laneOfWarp() { return threadIdx.x % warpThreads; }

/// Where a running maximum starts. Unlike -∞, it can be subtracted from -∞ without making a NaN.
inline constexpr float lowestFloat = -FLT_MAX;

struct Add {
  GPTC_DEVICE float operator()(float a, float b) const { return a + b; }
};
struct Max {
  GPTC_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Reduces within each aligned group of `Width` lanes. All its lanes get a bit-identical result.
template <int Width, typename Combine>
GPTC_DEVICE float reduceLanes(uint32_t mask, float value, Combine combine) {
  GPTC_UNROLL
  for (int flip = Width / 2; flip > 0; flip /= 2)
    value = combine(value, shuffleXor(mask, value, flip));
  return value;
}

/// An aligned group of `Threads` threads that act together: part of a warp, or the whole block.
/// Groups within one warp mask only their own lanes, so they may process different numbers of rows.
template <int Threads>
struct ThreadGroup {
  static GPTC_DEVICE int member() { return threadIdx.x % Threads; }

  static GPTC_DEVICE uint32_t mask() {
    if constexpr (Threads >= warpThreads)
      return wholeWarp;
    else
      return ((1U << Threads) - 1) << (threadIdx.x % warpThreads - member());
  }

  static GPTC_DEVICE void sync() {
    if constexpr (Threads > warpThreads)
      syncBlock();
    else if constexpr (Threads > 1)
      syncWarp(mask());
  }

  /// Returns a bit-identical result to every member. A block-wide group uses one float of shared
  /// memory per warp.
  template <typename Combine>
  static GPTC_DEVICE float reduce(float value, Combine combine) {
    if constexpr (Threads <= warpThreads) {
      return reduceLanes<Threads>(mask(), value, combine);
    } else {
      auto *ofWarp = sharedMemory<float>();
      value = reduceLanes<warpThreads>(wholeWarp, value, combine);
      if (threadIdx.x % warpThreads == 0)
        ofWarp[threadIdx.x / warpThreads] = value;
      syncBlock();
      value = ofWarp[0];
      GPTC_UNROLL
      for (int warp = 1; warp < Threads / warpThreads; ++warp)
        value = combine(value, ofWarp[warp]);
      syncBlock(); // The next reduction overwrites what slower warps are still reading.
      return value;
    }
  }
};

} // namespace gptc::cuda
