// A grouped GEMM without tensor cores, for any type and alignment. Slabs (slices along k) of both
// operands are staged in shared memory as fp32, and each thread computes 4 x 4 of the result.
#pragma once

#include "runtime/cuda/GroupedTile.h"

namespace gptc::cuda {

struct PlainSlab {
  static constexpr int side = 64, depth = 16, threads = 256;
  /// A slab is stored as [k, i] in shared memory. The padding spreads a column over the banks.
  static constexpr int stride = side + 4, floats = depth * stride;
  static constexpr int sharedBytes = 2 * floats * sizeof(float);

  /// A thread's share of the next slab, prefetched into registers while the current slab is in use.
  using Held = Vector<float, side * depth / threads>;

  struct Place {
    int i, k;
  };

  /// Maps adjacent threads to adjacent elements in global memory, so that loads coalesce.
  template <bool Transposed>
  static GPTC_DEVICE Place placeOf(int held) {
    const int index = held * threads + threadIdx.x;
    return Transposed ? Place{index % side, index / side} : Place{index / depth, index % depth};
  }

  /// Loads the slab that begins at k = `first`, with zeros for i >= `operand.count` or k >= `end`.
  template <typename T, bool Transposed>
  static GPTC_DEVICE Held fetch(const TileOperand<T, Transposed> &operand, int first, int end) {
    return makeVector<side * depth / threads>([&](int held) {
      const Place place = placeOf<Transposed>(held);
      const int i = place.i, k = first + place.k;
      if (i >= operand.count || k >= end)
        return 0.0F;
      return loadScalar(operand.data +
                        (Transposed ? k * operand.stride + i : i * operand.stride + k));
    });
  }

  template <bool Transposed>
  static GPTC_DEVICE void share(float *slab, const Held &values) {
    GPTC_UNROLL
    for (int held = 0; held < side * depth / threads; ++held) {
      const Place place = placeOf<Transposed>(held);
      slab[place.k * stride + place.i] = values[held];
    }
  }
};

template <GroupedMatmulShape::Form Form, typename T>
__global__ void __launch_bounds__(PlainSlab::threads, 2)
    multiplyPlainly(GroupedMatmulArguments arguments) {
  using Slab = PlainSlab;
  const GroupedTile<Form, T, Slab::side> tile(arguments);
  if (tile.idle())
    return;
  float *slabA = sharedMemory<float>(), *slabB = slabA + Slab::floats;
  const int row = threadIdx.x / (Slab::side / 4) * 4, column = threadIdx.x % (Slab::side / 4) * 4;

  float sums[4][4] = {};
  Slab::Held nextA = Slab::fetch(tile.a, 0, tile.depth), nextB = Slab::fetch(tile.b, 0, tile.depth);
  for (int first = 0; first < tile.depth; first += Slab::depth) {
    syncBlock(); // Slower warps are still reading the previous slabs.
    Slab::share<decltype(tile.a)::transposed>(slabA, nextA);
    Slab::share<decltype(tile.b)::transposed>(slabB, nextB);
    syncBlock();
    nextA = Slab::fetch(tile.a, first + Slab::depth, tile.depth);
    nextB = Slab::fetch(tile.b, first + Slab::depth, tile.depth);
    if (!tile.holds(row, column))
      continue;
    GPTC_UNROLL
    for (int k = 0; k < Slab::depth; ++k) {
      const auto a = loadVector<4>(slabA + k * Slab::stride + row);
      const auto b = loadVector<4>(slabB + k * Slab::stride + column);
      GPTC_UNROLL
      for (int n = 0; n < 16; ++n)
        sums[n / 4][n % 4] += a[n / 4] * b[n % 4];
    }
  }

  GPTC_UNROLL
  for (int n = 0; n < 16; ++n) {
    if (!tile.holds(row + n / 4, column + n % 4))
      continue;
    auto *result = tile.result(row + n / 4, column + n % 4);
    const float start = tile.accumulate ? loadScalar(result) : tile.biasAt(column + n % 4);
    storeVector(result, Vector<float, 1>{start + sums[n / 4][n % 4]});
  }
}

} // namespace gptc::cuda
