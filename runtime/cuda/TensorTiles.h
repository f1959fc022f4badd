// One block's tile of a GEMM on tensor cores. Each of four warps computes a quarter of it. Slabs
// (slices along k) of both operands are prefetched several steps ahead into a ring buffer in shared
// memory.
#pragma once

#include "runtime/cuda/AccumulatorFragment.h"
#include "runtime/cuda/StagedTile.h"
#include "runtime/cuda/TensorCores.h"
#include "runtime/cuda/TileOperand.h"

namespace gptc::cuda {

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
  /// transposing it. Elements that the operand lacks, or with k >= `end`, are zero-filled.
  template <typename Operand>
  static GPTC_DEVICE void fetch(T *slab, const Operand &operand, int first, int end) {
    constexpr int columns = Operand::transposed ? Side : depth, rowStep = threads / (columns / 8);
    const int row = threadIdx.x / (columns / 8), column = threadIdx.x % (columns / 8) * 8;
    GPTC_UNROLL
    for (int done = 0; done < slabElements / columns; done += rowStep) {
      const int i = Operand::transposed ? column : row + done;
      const int k = first + (Operand::transposed ? row + done : column);
      startCopy(slab + swizzled<columns>(row + done, column), operand.at(i, k),
                operand.has(i) && k < end);
    }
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

  /// Adds A · Bᵀ over k < `end` to the sums. A warp that is not `needed` only helps to load.
  template <typename A, typename B>
  static GPTC_DEVICE void accumulate(Sums &sums, const A &a, const B &b, int end, bool needed) {
    const auto slabsOf = [](int step) {
      return sharedMemory<T>() + step % stages * 2 * slabElements;
    };
    const int steps = (end + depth - 1) / depth;
    const auto fetchBoth = [&](int step) {
      if (step < steps) {
        fetch(slabsOf(step), a, step * depth, end);
        fetch(slabsOf(step) + slabElements, b, step * depth, end);
      }
      commitCopies(); // Commit even an empty group, because `awaitCopiesExcept` counts groups.
    };

    GPTC_UNROLL_BY(1)
    for (int step = 0; step < stages - 1; ++step)
      fetchBoth(step);
    for (int step = 0; step < steps; ++step) {
      awaitCopiesExcept<stages - 2>();
      syncBlock(); // Also frees the previous step's slabs, which the next fetch overwrites.
      fetchBoth(step + stages - 1);
      if (needed)
        multiply<A::transposed, B::transposed>(sums, slabsOf(step), slabsOf(step) + slabElements);
    }
  }

  /// Adds `biasAt(column)` and rounds. The staged tile may overlap the ring buffer.
  template <typename BiasAt>
  static GPTC_DEVICE void stage(Sums &sums, StagedTile<T, Side> staged, BiasAt biasAt) {
    const auto bias = makeVector<Sums::columns>(
        [&](int c) { return biasAt(firstColumnOfWarp() + Sums::columnOf(c)); });
    syncBlock(); // Slower warps are still reading the last slabs.
    GPTC_UNROLL
    for (int r = 0; r < Sums::rows; ++r) {
      GPTC_UNROLL
      for (int c = 0; c < Sums::columns; c += 2)
        storeShared(
            staged.at(firstRowOfWarp() + Sums::rowOf(r), firstColumnOfWarp() + Sums::columnOf(c)),
            packPair<T>(sums(r, c) + bias[c], sums(r, c + 1) + bias[c + 1]));
    }
    syncBlock();
  }
};

} // namespace gptc::cuda
