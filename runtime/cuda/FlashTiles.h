// The two warp-wide GEMMs from which flash attention and its gradients are built, and the copies
// that feed them. A block owns a tile of rows, divided among its warps, and visits (loops over) the
// tiles of the other operand. Scores stay in registers: the first GEMM's accumulators already have
// the layout of the second GEMM's A fragments.
#pragma once

#include "runtime/cuda/AccumulatorFragment.h"
#include "runtime/cuda/AttentionHead.h"
#include "runtime/cuda/FlashTiling.h"
#include "runtime/cuda/Math.h"
#include "runtime/cuda/Reduce.h"
#include "runtime/cuda/TensorCores.h"
#include "runtime/cuda/Vector.h"

namespace gptc::cuda {

/// Reduces across the four lanes that share a row of a fragment.
template <typename Combine>
GPTC_DEVICE float reduceQuad(float value, Combine combine) {
  return reduceLanes<4>(wholeWarp, value, combine);
}

/// The blocks per SM for `__launch_bounds__`, or 0 to let ptxas choose. Where registers are short,
/// it would spill a few to fit one more block.
template <typename Variant>
inline constexpr int flashBlocks = Variant::needsMoreRegisters ? 1 : 0;

/// For the tensors whose heads have `HeadSize` elements. By default those are Q and K.
template <FlashPass Pass, typename Variant, bool Dropout, int SharedLimit,
          int HeadSize = Variant::headSize>
struct FlashTiles {
  using T = typename Variant::Element;
  static_assert(HeadSize % 8 == 0 && sizeof(T) == 2);

  /// The same tiling, for V and O.
  using Values = FlashTiles<Pass, Variant, Dropout, SharedLimit, Variant::valueSize>;

  static constexpr FlashTiling tiling =
      flashTiling(Pass, Variant::headSize, Variant::valueSize, Dropout, Variant::needsMoreRegisters,
                  SharedLimit);
  static constexpr int depth = roundUp(HeadSize, 16), stride = FlashTiling::strideFor(depth),
                       parts = tiling.parts;
  static constexpr int threads = tiling.warps * warpThreads, sharedBytes = tiling.sharedBytes();
  static constexpr int ownRows = tiling.ownRows(), warpRows = tiling.warpRows;
  static constexpr int visitedRows = tiling.visitedRows;
  static constexpr int ownElements = ownRows * stride, visitedElements = visitedRows * stride;
  static constexpr bool ownInRegisters = tiling.ownInRegisters;
  /// The result columns that one block computes. The last part may overlap the previous part.
  static constexpr int partColumns = roundUp(depth / parts, 16);

  using Scores = AccumulatorFragment<warpRows, visitedRows>;
  using Totals = AccumulatorFragment<warpRows, partColumns>;

  static GPTC_DEVICE int firstRowOfWarp() { return threadIdx.x / warpThreads * warpRows; }
  static GPTC_DEVICE int firstColumnOf(int part) { return part * (depth - partColumns); }

  /// Starts a block-wide asynchronous copy of rows to shared memory, zero-filling beyond the head
  /// size and the end of the sequence.
  template <int Rows>
  static GPTC_DEVICE void fetch(T *buffer, TileRows<const T> rows) {
    // Each thread copies the same columns of every row, so it needs only one source pointer.
    constexpr int across = depth <= 32 ? 4 : depth <= 64 ? 8 : depth <= 128 ? 16 : 32;
    constexpr int rowStep = threads / across;
    const int row = threadIdx.x / across, column = threadIdx.x % across * 8;
    if (across * 8 > depth && column >= depth)
      return;
    const T *source = rows.data + row * rows.stride + column;
    GPTC_UNROLL
    for (int done = 0; done < Rows; done += rowStep, source += rowStep * rows.stride)
      if (Rows % rowStep == 0 || done + row < Rows)
        startCopy(buffer + (done + row) * stride + column, source,
                  done + row < rows.count && (across * 8 == HeadSize || column < HeadSize));
  }

  /// The warp's rows of the tile that the block owns, as the A fragments of `multiply`.
  class Own {
  public:
    /// The tile's copy into `buffer` must be complete; see `awaitTiles`.
    GPTC_DEVICE explicit Own(const T *buffer)
        : start(buffer + (firstRowOfWarp() + laneOfWarp() % 16) * stride + laneOfWarp() / 16 * 8) {
      if constexpr (ownInRegisters) {
        GPTC_UNROLL
        for (int i = 0; i < count; ++i)
          held[i] = load(i % down * 16, i / down * 16);
      }
    }

    GPTC_DEVICE Fragment at(int row, int column) const {
      if constexpr (ownInRegisters)
        return held[column / 16 * down + row / 16];
      else
        return load(row, column);
    }

  private:
    static constexpr int down = warpRows / 16, count = ownInRegisters ? down * depth / 16 : 1;

    GPTC_DEVICE Fragment load(int row, int column) const {
      return loadFragment<false>(start + row * stride + column);
    }

    const T *start;
    Fragment held[count];
  };

  /// Returns own · visitedᵀ.
  static GPTC_DEVICE Scores multiply(const Own &own, const T *visited) {
    const int lane = laneOfWarp();
    visited += (lane % 8 + lane / 16 * 8) * stride + lane / 8 % 2 * 8;
    Scores scores{};
    GPTC_UNROLL
    for (int k = 0; k < depth; k += 16) {
      const auto a = fragments([&](int tile) { return own.at(16 * tile, k); });
      GPTC_UNROLL
      for (int n = 0; n < visitedRows; n += 16)
        addProducts(scores, n, a, loadFragment<false>(visited + n * stride + k));
    }
    return scores;
  }

  /// totals += scores · visited, with the scores rounded to 16 bits.
  static GPTC_DEVICE void accumulate(Totals &totals, const Scores &scores, const T *visited) {
    visited += laneOfWarp() % 16 * stride + laneOfWarp() / 16 * 8;
    GPTC_UNROLL
    for (int k = 0; k < visitedRows; k += 16) {
      const auto a = fragments([&](int tile) {
        const auto &left = scores.tile[tile][k / 8], &right = scores.tile[tile][k / 8 + 1];
        return Fragment{packPair<T>(left[0], left[1]), packPair<T>(left[2], left[3]),
                        packPair<T>(right[0], right[1]), packPair<T>(right[2], right[3])};
      });
      GPTC_UNROLL
      for (int n = 0; n < partColumns; n += 16)
        addProducts(totals, n, a, loadFragment<true>(visited + k * stride + n));
    }
  }

  /// Stores the warp's totals, each row scaled by `factorOf(r)`. They are staged in the warp's rows
  /// of `ownBuffer`, which no other warp reads, so that each global store is 16 bytes wide.
  template <typename Factor>
  static GPTC_DEVICE void store(TileRows<T> rows, int part, Totals &totals, T *ownBuffer,
                                Factor factorOf) {
    T *staged = ownBuffer + firstRowOfWarp() * stride;
    syncWarp(wholeWarp); // Slower lanes may still be loading these rows.
    GPTC_UNROLL
    for (int r = 0; r < Totals::rows; ++r) {
      const float factor = factorOf(r);
      GPTC_UNROLL
      for (int c = 0; c < Totals::columns; c += 2)
        storeShared(staged + Totals::rowOf(r) * stride + Totals::columnOf(c),
                    packPair<T>(totals(r, c) * factor, totals(r, c + 1) * factor));
    }
    syncWarp(wholeWarp);

    constexpr int across = partColumns / 8;
    GPTC_UNROLL
    for (int done = 0; done < warpRows * across; done += warpThreads) {
      const int inWarp = (done + laneOfWarp()) / across,
                inPart = (done + laneOfWarp()) % across * 8;
      const int row = firstRowOfWarp() + inWarp, column = firstColumnOf(part) + inPart;
      if (row < rows.count && column < HeadSize && column >= part * partColumns)
        storeGlobal(rows.data + row * rows.stride + column,
                    loadAligned<Vector<uint32_t, 4>>(staged + inWarp * stride + inPart));
    }
  }

private:
  struct Fragments {
    Fragment ofTile[warpRows / 16];
  };

  template <typename Make>
  static GPTC_DEVICE Fragments fragments(Make make) {
    Fragments all;
    GPTC_UNROLL
    for (int tile = 0; tile < warpRows / 16; ++tile)
      all.ofTile[tile] = make(tile);
    return all;
  }

  /// Adds a · b to 16 columns of the sums.
  template <typename Sums>
  static GPTC_DEVICE void addProducts(Sums &sums, int column, const Fragments &a,
                                      const Fragment &b) {
    GPTC_UNROLL
    for (int tile = 0; tile < warpRows / 16; ++tile) {
      multiplyAdd<T>(sums.tile[tile][column / 8], a.ofTile[tile], b.word[0], b.word[1]);
      multiplyAdd<T>(sums.tile[tile][column / 8 + 1], a.ofTile[tile], b.word[2], b.word[3]);
    }
  }
};

/// Waits until every thread's copies are complete, and every warp is done with the previous tiles.
GPTC_DEVICE void awaitTiles() {
  awaitCopies();
  syncBlock();
}

/// Computes the same dropout mask as `uniform(...) >= rate`, but compares integers to avoid a
/// conversion to float for each score.
template <bool Enabled>
struct FlashDropout {
  GPTC_DEVICE explicit FlashDropout(float rate)
      : factor(Enabled ? 1 / (1 - rate) : 1),
        keptFrom(static_cast<uint32_t>(ceilf(rate * 0x1p24F)) << 8) {}

  GPTC_DEVICE bool keeps(uint64_t keyOfQuery, int key) const {
    return !Enabled || randomBits(keyOfQuery, static_cast<uint32_t>(key)) >= keptFrom;
  }

  float factor; ///< The scale of the kept weights: 1 / (1 - rate).
  uint32_t keptFrom;
};

/// Under a cap c, a tile holds tanh(z / c) in place of the product, and c takes the place of the
/// scale. The multiplication by it is then free, as it is without a cap.
template <bool Enabled>
struct FlashSoftcap {
  GPTC_DEVICE explicit FlashSoftcap(const AttentionShape &shape)
      : scale(Enabled ? shape.softcap : shape.scale),
        inside(Enabled ? shape.scale / shape.softcap : 1) {}

  template <typename Scores>
  GPTC_DEVICE void apply(Scores &scores) const {
    if constexpr (Enabled)
      Scores::forEach([&](int r, int c) { scores(r, c) = math::fastTanh(scores(r, c) * inside); });
  }
  static GPTC_DEVICE float slopeAt(float score) { return Enabled ? tanhSlope(score) : 1; }

  float scale; ///< Turns a tile's scores into those that the softmax takes.
  float inside;
};

/// Sets the masked scores to -∞. `firstOwn` is the sequence position of the warp's first
/// row, and `firstVisited` is the position of the visited tile's first row.
template <Owner Own, typename Scores>
GPTC_DEVICE void maskScores(const AttentionMask &mask, Scores &scores, int firstOwn,
                            int firstVisited) {
  Scores::forEach([&](int r, int c) {
    const int own = firstOwn + Scores::rowOf(r), visited = firstVisited + Scores::columnOf(c);
    if (Own == Owner::Queries ? mask.hides(own, visited) : mask.hides(visited, own))
      scores(r, c) = -INFINITY;
  });
}

} // namespace gptc::cuda
