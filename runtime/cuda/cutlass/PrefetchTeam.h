// The vocabulary of generated kernels, for a dry run of an epilogue before its tile is multiplied.
// Each load only asks for its line to be brought to the L2 cache, and nvcc removes everything else.
#pragma once

#include "runtime/cuda/TileTeam.h"

namespace gptc::cuda {

struct PrefetchSlice : SweepSlice<8, false, false> {
  template <typename Stored>
  GPTC_DEVICE auto load(const Stored *row) const {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(row + firstColumn)));
    return decltype(Slice<8>::load(row)){};
  }
  template <typename Stored, typename T>
  GPTC_DEVICE void store(Stored *, const T &) const {}
};

template <typename Epilogue, int TileColumns>
struct PrefetchTeam : TileLayout<Epilogue, TileColumns> {
  using Layout = TileLayout<Epilogue, TileColumns>;
  using Layout::Layout;

  template <typename Body>
  GPTC_DEVICE void sweep(Body body) const {
    GPTC_UNROLL
    for (int step = 0; step < Layout::steps; ++step)
      body(PrefetchSlice{this->slice(step)});
  }
  template <typename Number, typename Body>
  GPTC_DEVICE void sweep(Number, Body body) const {
    sweep(body);
  }

  GPTC_DEVICE Vector<float, 8> product(int64_t, PrefetchSlice, int) const { return {}; }
  GPTC_DEVICE Elsewhere sum(int64_t, int) const { return {}; }
  GPTC_DEVICE Elsewhere max(int64_t, int) const { return {}; }
  GPTC_DEVICE Elsewhere fastLogSumExp(int64_t, int) const { return {}; }
  GPTC_DEVICE Elsewhere columnSum(int64_t) const { return {}; }
  GPTC_DEVICE float expect(int64_t, float, float) const { return 0; }
};

} // namespace gptc::cuda
