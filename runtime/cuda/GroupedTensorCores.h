// A grouped GEMM on tensor cores. Each of four warps computes a quarter of the block's tile. Slabs
// (slices along k) of both operands are prefetched several steps ahead into a ring buffer in shared
// memory.
#pragma once

#include "runtime/cuda/AccumulatorFragment.h"
#include "runtime/cuda/GroupedTile.h"
#include "runtime/cuda/TensorCores.h"

namespace gptc::cuda {

/// Where the 16-byte word at (row, column) lies in a shared matrix of 16-bit elements. A row's
/// words are permuted so that eight rows of one column fall in different banks, without padding.
template <int Columns>
GPTC_DEVICE int swizzled(int row, int column) {
  static_assert(Columns == 32 || Columns % 64 == 0);
  return row * Columns + (column ^ (Columns == 32 ? row / 2 % 4 : row % 8) * 8);
}

template <typename T, int Side>
struct TensorTiles {
  static constexpr int threads = 4 * warpThreads, warpSide = Side / 2;
  static constexpr int depth = 32, slabElements = Side * depth;
  /// The pipeline's stages take at most 48 KiB, so that two blocks fit on any SM. A smaller tile
  /// spends less time per step, so it needs more stages to hide the copies' latency.
  static constexpr int stages = Side == 128 ? 3 : 6;
  static constexpr int sharedBytes = stages * 2 * slabElements * sizeof(T);

  using Sums = AccumulatorFragment<warpSide, warpSide>;

  static GPTC_DEVICE int firstRowOfWarp() { return threadIdx.x / warpThreads / 2 * warpSide; }
  static GPTC_DEVICE int firstColumnOfWarp() { return threadIdx.x / warpThreads % 2 * warpSide; }

  /// Starts a block-wide asynchronous copy of the slab that begins at k = `first`, without
  /// transposing it. Elements with i >= `operand.count` or k >= `end` are zero-filled.
  template <bool Transposed>
  static GPTC_DEVICE void fetch(T *slab, const TileOperand<T, Transposed> &operand, int first,
                                int end) {
    constexpr int columns = Transposed ? Side : depth, rowStep = threads / (columns / 8);
    const int row = threadIdx.x / (columns / 8), column = threadIdx.x % (columns / 8) * 8;
    const int rowsLeft = Transposed ? end - first : operand.count;
    const int columnsLeft = Transposed ? operand.count : end - first;
    const T *source =
        operand.data + row * operand.stride + column + first * (Transposed ? operand.stride : 1);
    GPTC_UNROLL
    for (int done = 0; done < slabElements / columns; done += rowStep)
      startCopy(slab + swizzled<columns>(row + done, column), source + done * operand.stride,
                row + done < rowsLeft && column < columnsLeft);
  }

  /// Loads the 16 x 16 fragment that starts at (i, k). `multiplyAdd` expects A's four 8 x 8
  /// matrices ordered along i first, and B's along k first.
  template <bool Transposed, bool OfA>
  static GPTC_DEVICE Fragment fragment(const T *slab, int i, int k) {
    const int matrix = laneOfWarp() / 8, row = laneOfWarp() % 8;
    i += (OfA ? matrix % 2 : matrix / 2) * 8;
    k += (OfA ? matrix / 2 : matrix % 2) * 8;
    return loadFragment<Transposed>(
        slab + (Transposed ? swizzled<Side>(k + row, i) : swizzled<depth>(i + row, k)));
  }

  template <bool TransposedA, bool TransposedB>
  static GPTC_DEVICE void multiply(Sums &sums, const T *slabA, const T *slabB) {
    GPTC_UNROLL
    for (int k = 0; k < depth; k += 16) {
      Fragment a[warpSide / 16];
      GPTC_UNROLL
      for (int i = 0; i < warpSide / 16; ++i)
        a[i] = fragment<TransposedA, true>(slabA, firstRowOfWarp() + 16 * i, k);
      GPTC_UNROLL
      for (int j = 0; j < warpSide / 16; ++j) {
        const Fragment b = fragment<TransposedB, false>(slabB, firstColumnOfWarp() + 16 * j, k);
        GPTC_UNROLL
        for (int i = 0; i < warpSide / 16; ++i) {
          multiplyAdd<T>(sums.tile[i][2 * j], a[i], b.word[0], b.word[1]);
          multiplyAdd<T>(sums.tile[i][2 * j + 1], a[i], b.word[2], b.word[3]);
        }
      }
    }
  }

  /// Adds the bias and rounds to `T`. The results are staged in shared memory, so that each global
  /// store is 16 bytes wide.
  template <typename Tile>
  static GPTC_DEVICE void storeRounded(const Tile &tile, Sums &sums, T *staged) {
    const auto bias = makeVector<Sums::columns>(
        [&](int c) { return tile.biasAt(firstColumnOfWarp() + Sums::columnOf(c)); });
    syncBlock(); // Slower warps are still reading the last slabs.
    GPTC_UNROLL
    for (int r = 0; r < Sums::rows; ++r) {
      GPTC_UNROLL
      for (int c = 0; c < Sums::columns; c += 2)
        storeShared(staged + swizzled<Side>(firstRowOfWarp() + Sums::rowOf(r),
                                            firstColumnOfWarp() + Sums::columnOf(c)),
                    packPair<T>(sums(r, c) + bias[c], sums(r, c + 1) + bias[c + 1]));
    }
    syncBlock();

    constexpr int across = Side / 8;
    const int column = threadIdx.x % across * 8;
    GPTC_UNROLL
    for (int done = 0; done < Side; done += threads / across)
      if (const int row = done + threadIdx.x / across; tile.holds(row, column))
        storeGlobal(tile.result(row, column),
                    loadAligned<Vector<uint32_t, 4>>(staged + swizzled<Side>(row, column)));
  }

  /// Stores fp32 results. Adjacent lanes swap two columns of one row for two columns of another, so
  /// that each lane has 16 contiguous bytes to store.
  template <typename Tile>
  static GPTC_DEVICE void storeFloats(const Tile &tile, const Sums &sums) {
    using Quad = Vector<float, 4>;
    const bool odd = laneOfWarp() % 2;
    const int column = firstColumnOfWarp() + laneOfWarp() % 4 / 2 * 4;
    GPTC_UNROLL
    for (int i = 0; i < warpSide / 16; ++i) {
      const int row = firstRowOfWarp() + Sums::rowOf(2 * i + odd);
      // Issue all loads first: the compiler cannot move a load above a store that may alias it.
      const auto old = makeVector<warpSide / 8>([&](int j) {
        return tile.accumulate && tile.holds(row, column + 8 * j)
                   ? loadVector<4>(tile.result(row, column + 8 * j))
                   : Quad{};
      });
      GPTC_UNROLL
      for (int j = 0; j < warpSide / 8; ++j) {
        const float (&own)[4] = sums.tile[i][j];
        const float left = shuffleXor(wholeWarp, odd ? own[0] : own[2], 1);
        const float right = shuffleXor(wholeWarp, odd ? own[1] : own[3], 1);
        const Quad quad{odd ? left : own[0], odd ? right : own[1], odd ? own[2] : left,
                        odd ? own[3] : right};
        if (tile.holds(row, column + 8 * j))
          storeVector(tile.result(row, column + 8 * j), old[j] + quad);
      }
    }
  }
};

/// The rows of every operand except the bias must be 16-byte aligned and a multiple of 16 bytes
/// long.
template <GroupedMatmulShape::Form Form, typename T, int Side>
__global__ void __launch_bounds__(TensorTiles<T, Side>::threads, 2)
    multiplyOnTensorCores(GroupedMatmulArguments arguments) {
  using Tiles = TensorTiles<T, Side>;
  const GroupedTile<Form, T, Side> tile(arguments);
  if (tile.idle())
    return;
  T *ring = sharedMemory<T>();
  const auto slabsOf = [&](int step) {
    return ring + step % Tiles::stages * 2 * Tiles::slabElements;
  };
  const int steps = (tile.depth + Tiles::depth - 1) / Tiles::depth;
  const auto fetch = [&](int step) {
    if (step < steps) {
      Tiles::fetch(slabsOf(step), tile.a, step * Tiles::depth, tile.depth);
      Tiles::fetch(slabsOf(step) + Tiles::slabElements, tile.b, step * Tiles::depth, tile.depth);
    }
    commitCopies(); // Commit even an empty group, because `awaitCopiesExcept` counts groups.
  };

  GPTC_UNROLL_BY(1)
  for (int step = 0; step < Tiles::stages - 1; ++step)
    fetch(step);
  typename Tiles::Sums sums{};
  for (int step = 0; step < steps; ++step) {
    awaitCopiesExcept<Tiles::stages - 2>();
    syncBlock(); // Also frees the previous step's slabs, which the next fetch overwrites.
    fetch(step + Tiles::stages - 1);
    if (tile.holds(Tiles::firstRowOfWarp(), Tiles::firstColumnOfWarp()))
      Tiles::template multiply<decltype(tile.a)::transposed, decltype(tile.b)::transposed>(
          sums, slabsOf(step), slabsOf(step) + Tiles::slabElements);
  }

  if constexpr (Form == GroupedMatmulShape::Form::WeightGradient)
    Tiles::storeFloats(tile, sums);
  else
    Tiles::storeRounded(tile, sums, ring);
}

} // namespace gptc::cuda
