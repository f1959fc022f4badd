// The two block-wide GEMMs from which plain attention and its gradients are built, on fp32 units.
//
// A block owns a tile of 64 rows and visits other tiles. Its threads form a 16 x 16 square, and
// each holds 4 x 4 of the 64 x 64 scores in registers. Operands pass through shared memory at most
// 64 columns at a time, so every head size uses the same tiles and under 35 KiB.
#pragma once

#include "runtime/cuda/AttentionHead.h"
#include "runtime/cuda/Reduce.h"
#include "runtime/cuda/Vector.h"

namespace gptc::cuda {

/// A block owns this many queries (or keys) of one head, and loops over the keys (or queries) in
/// tiles of the same size.
inline constexpr int attentionTile = 64;
inline constexpr int attentionThreads = 256;

/// The range of a visited tile's rows that a warp needs. Both bounds are multiples of 4, and the
/// warp's probabilities are 0 outside the range.
struct Needed {
  int begin, end;
};

/// One thread's share of a tile of scores: `at[i][j]` pairs `ownRow(i)` with `otherRow(j)`.
struct Scores {
  static constexpr int side = 4;
  /// The number of lanes that share one own row.
  static constexpr int rowThreads = attentionTile / side;
  static constexpr int warpRows = warpThreads / rowThreads * side;
  static_assert(rowThreads * rowThreads == attentionThreads);

  static GPTC_DEVICE int placeInRow() { return threadIdx.x % rowThreads; }
  static GPTC_DEVICE int firstRowOfWarp() { return threadIdx.x / warpThreads * warpRows; }
  static GPTC_DEVICE int ownRow(int i) { return threadIdx.x / rowThreads * side + i; }
  /// The visited rows are interleaved across lanes, so that adjacent lanes read different banks.
  static GPTC_DEVICE int otherRow(int j) { return j * rowThreads + placeInRow(); }

  template <typename Combine>
  static GPTC_DEVICE float reduceRow(float value, Combine combine) {
    return reduceLanes<rowThreads>(wholeWarp, value, combine);
  }

  template <typename Body>
  static GPTC_DEVICE void forEach(Body body) {
    GPTC_UNROLL
    for (int i = 0; i < side; ++i) {
      GPTC_UNROLL
      for (int j = 0; j < side; ++j)
        body(i, j);
    }
  }

  float at[side][side];
};

/// The whole block calls `multiply` and `accumulate` together.
template <int HeadSize, typename T>
class AttentionTiles {
  static constexpr int side = Scores::side;
  /// The adjacent columns that a thread holds per chunk: 4, or 2 where 4 would add more padding, as
  /// at head size 80.
  static constexpr int width = roundUp(HeadSize, 64) == roundUp(HeadSize, 32) ? 4 : 2;
  static constexpr int chunkColumns = Scores::rowThreads * width;
  static constexpr int chunks = ceilDiv(HeadSize, chunkColumns);
  static constexpr int paddedSize = roundUp(HeadSize, 4);
  // Four floats of padding keep rows 16-byte aligned and start each row in different banks.
  static constexpr int chunkStride = chunkColumns + 4, scoreStride = attentionTile + 4;

public:
  static constexpr int sharedBytes = attentionTile * (scoreStride + chunkStride) * sizeof(float);

  /// One thread's share of a [tile, HeadSize] result.
  struct Totals {
    Vector<float, width> at[side][chunks];

    GPTC_DEVICE void scaleRow(int i, float factor) {
      GPTC_UNROLL
      for (int chunk = 0; chunk < chunks; ++chunk)
        at[i][chunk] = makeVector<width>([&](int lane) { return at[i][chunk][lane] * factor; });
    }

    GPTC_DEVICE void store(TileRows<T> rows) const {
      GPTC_UNROLL
      for (int i = 0; i < side; ++i) {
        if (Scores::ownRow(i) >= rows.count)
          continue;
        T *row = rows.data + Scores::ownRow(i) * rows.stride;
        GPTC_UNROLL
        for (int held = 0; held < chunks * width; ++held) {
          const int chunk = held / width, lane = held % width;
          const int column = chunk * chunkColumns + Scores::placeInRow() * width + lane;
          if (column < HeadSize)
            row[column] = narrow<T>(at[i][chunk][lane]);
        }
      }
    }
  };

  /// Returns own · otherᵀ. Rows past the end of the sequence count as zeros.
  static GPTC_DEVICE Scores multiply(TileRows<const T> own, TileRows<const T> other,
                                     Needed needed) {
    Scores scores{};
    GPTC_UNROLL_BY(1)
    for (int first = 0; first < HeadSize; first += chunkColumns) {
      syncBlock(); // Slower warps are still reading both buffers.
      stage(ownBuffer(), own, first);
      stage(otherBuffer(), other, first);
      syncBlock();
      if (needed.begin >= needed.end)
        continue;
      const int depth = paddedSize - first < chunkColumns ? paddedSize - first : chunkColumns;
      GPTC_UNROLL_BY(1)
      for (int column = 0; column < depth; column += 4)
        multiplyFour(scores, column);
    }
    return scores;
  }

  /// totals += scores · other.
  static GPTC_DEVICE void accumulate(Totals &totals, const Scores &scores, TileRows<const T> other,
                                     Needed needed) {
    GPTC_UNROLL
    for (int chunk = 0; chunk < chunks; ++chunk) {
      syncBlock(); // Slower warps are still reading both buffers.
      if (chunk == 0)
        Scores::forEach([&](int i, int j) {
          ownBuffer()[Scores::ownRow(i) * scoreStride + Scores::otherRow(j)] = scores.at[i][j];
        });
      stage(otherBuffer(), other, chunk * chunkColumns);
      syncBlock();
      GPTC_UNROLL_BY(1)
      for (int row = needed.begin; row < needed.end; row += 4)
        accumulateFour(totals, chunk, row);
    }
  }

private:
  /// Holds a chunk of the own tile in `multiply`, and the scores in `accumulate`.
  static GPTC_DEVICE float *ownBuffer() { return sharedMemory<float>(); }
  static GPTC_DEVICE float *otherBuffer() { return ownBuffer() + attentionTile * scoreStride; }

  /// Copies a chunk of columns to shared memory, zero-filling beyond the head size and the end of
  /// the sequence.
  static GPTC_DEVICE void stage(float *buffer, TileRows<const T> rows, int firstColumn) {
    const bool aligned =
        reinterpret_cast<uintptr_t>(rows.data) % (4 * sizeof(T)) == 0 && rows.stride % 4 == 0;
    if (HeadSize % 4 == 0 && aligned)
      stageBy<4>(buffer, rows, firstColumn);
    else
      stageBy<1>(buffer, rows, firstColumn);
  }

  template <int N>
  static GPTC_DEVICE void stageBy(float *buffer, TileRows<const T> rows, int firstColumn) {
    constexpr int threadsAcross = chunkColumns / N, rowStep = attentionThreads / threadsAcross;
    const int column = threadIdx.x % threadsAcross * N;
    const bool inHead = firstColumn + column < HeadSize;
    GPTC_UNROLL_BY(N)
    for (int pass = 0; pass < attentionTile / rowStep; ++pass) {
      const int row = pass * rowStep + threadIdx.x / threadsAcross;
      Vector<float, N> values{};
      if (inHead && row < rows.count)
        values = loadVector<N>(rows.data + row * rows.stride + firstColumn + column);
      storeShared(buffer + row * chunkStride + column, values);
    }
  }

  /// The inner step of `multiply`, over four columns: 64 multiply-adds from eight 16-byte loads.
  static GPTC_DEVICE void multiplyFour(Scores &scores, int column) {
    Vector<float, 4> own[side];
    GPTC_UNROLL
    for (int i = 0; i < side; ++i)
      own[i] = loadVector<4>(ownBuffer() + Scores::ownRow(i) * chunkStride + column);
    GPTC_UNROLL
    for (int j = 0; j < side; ++j) {
      const auto other = loadVector<4>(otherBuffer() + Scores::otherRow(j) * chunkStride + column);
      GPTC_UNROLL
      for (int i = 0; i < side; ++i) {
        GPTC_UNROLL
        for (int lane = 0; lane < 4; ++lane)
          scores.at[i][j] += own[i][lane] * other[lane];
      }
    }
  }

  /// The inner step of `accumulate`, over four rows of the visited tile.
  static GPTC_DEVICE void accumulateFour(Totals &totals, int chunk, int firstRow) {
    Vector<float, 4> weights[side];
    GPTC_UNROLL
    for (int i = 0; i < side; ++i)
      weights[i] = loadVector<4>(ownBuffer() + Scores::ownRow(i) * scoreStride + firstRow);
    GPTC_UNROLL
    for (int row = 0; row < 4; ++row) {
      const auto other = loadVector<width>(otherBuffer() + (firstRow + row) * chunkStride +
                                           Scores::placeInRow() * width);
      GPTC_UNROLL
      for (int i = 0; i < side; ++i) {
        GPTC_UNROLL
        for (int lane = 0; lane < width; ++lane)
          totals.at[i][chunk][lane] += weights[i][row] * other[lane];
      }
    }
  }
};

} // namespace gptc::cuda
