// One tile of a GEMM, on one thread. A block of B is packed into panels that stay in the L2 cache,
// and each strip of A is multiplied by every panel.
//
// Every element is summed in the same order wherever it lies, so the result is bitwise independent
// of the tiling and the number of threads.
#pragma once

#include "runtime/cpu/GemmBlock.h"
#include "runtime/cpu/MatmulKernel.h"

namespace gptc::cpu::gemm {

/// Returns the next panel's width in vectors, when `left` vectors remain. A last panel of one
/// vector would run at half the rate, so four remaining vectors are split into two and two.
GPTC_INLINE int nextPanelVectors(int left) {
  return left == panelVectors + 1 ? 2 : countUpTo(panelVectors, left);
}

/// Where packing puts each vector of a row: at `starts[vector] + row * step`.
struct Packing {
  float *starts[gemmColumns / vectorLanes];
  int step;
};

[[gnu::noinline]] inline Floats loadFirst(const float *source, int count) {
  Floats result{};
  __builtin_memcpy(&result, source, count * sizeof(float));
  return result;
}

/// Reads at most `count` lanes. The others are zero.
GPTC_INLINE Floats loadUpTo(const float *source, int count) {
  return count >= vectorLanes ? load(source) : loadFirst(source, count);
}

/// Packs a matrix that is stored [depth, columns].
[[gnu::noinline]] inline void packRows(const float *source, int64_t stride, int depth, int columns,
                                       const Packing &to) {
  constexpr int rowsAhead = 4;
  const int step = to.step;
  for (int row = 0; row < depth; ++row) {
    const float *from = source + row * stride;
#pragma GCC unroll 1
    for (int vector = 0; vector * vectorLanes < columns; ++vector, from += vectorLanes) {
      prefetch(from, rowsAhead * stride * floatBytes);
      store(to.starts[vector] + row * step, loadUpTo(from, columns - vector * vectorLanes));
    }
  }
}

/// Packs a matrix that is stored [columns, depth], transposing whole squares of `vectorLanes` rows.
[[gnu::noinline]] inline void packColumns(const float *source, int64_t stride, int depth,
                                          int columns, const Packing &to) {
  alignas(64) float ragged[vectorLanes * vectorLanes];
  for (int column = 0; column < columns; column += vectorLanes) {
    for (int row = 0; row < depth; row += vectorLanes) {
      const float *from = source + column * stride + row;
      int64_t step = stride;
      if (column + vectorLanes > columns || row + vectorLanes > depth) {
#pragma GCC unroll 1
        for (int i = 0; i < vectorLanes; ++i)
          store(ragged + i * vectorLanes,
                column + i < columns ? loadUpTo(from + i * stride, depth - row) : Floats{});
        from = ragged;
        step = vectorLanes;
      }
      Floats square[vectorLanes];
#pragma GCC unroll 16
      for (int i = 0; i < vectorLanes; ++i) {
        square[i] = load(from + i * step);
        prefetch(from + i * step, vectorLanes * step * floatBytes);
      }
      transposeSquare(square);
      float *destination = to.starts[column / vectorLanes] + row * panelColumns;
#pragma GCC unroll 16
      for (int i = 0; i < vectorLanes; ++i)
        store(destination + i * panelColumns, square[i]);
    }
  }
}

/// The part of a GEMM task that covers [first, first + depth) along k.
class Slice {
public:
  Slice(const GemmTask &task, int64_t first, int depth)
      : task(task), shape(task.shape), first(first), depth(depth),
        columns(static_cast<int>(shape.n)),
        vectors(static_cast<int>(ceilDiv(columns, vectorLanes))),
        panelFloats(roundUp(depth, vectorLanes) * panelColumns),
        panels(task.scratch + packedAFloats(shape)) {}

  void multiply() {
    packB();
    const int height = shape.transposeA ? productSlab : stripRows;
    // Start prefetching the next block of B this many rows before the end: late enough that it
    // stays in the cache, and early enough to fetch all of it.
    constexpr int fetchingRows = 256;
    const int64_t fetchingRow = shape.m > fetchingRows ? shape.m - fetchingRows : 0;
    for (int64_t row = 0; row < shape.m; row += height) {
      const int rows = countUpTo(height, shape.m - row);
      // Prefetch the next rows of A; after the last rows, the first rows of the next slice.
      const int64_t next =
          row + height < shape.m ? offsetInA(row + height, first) : offsetInA(0, first + depth);
      nextA = shape.transposeA ? Lookahead(task.a, next, shape.strideA, depth, height)
                               : Lookahead(task.a, next, shape.strideA, height, depth);
      if (row <= fetchingRow && fetchingRow < row + height)
        nextB = followingBlock();
      if (shape.transposeA)
        multiplySlab(row, rows);
      else
        multiplyRows(row, rows);
    }
  }

private:
  int64_t offsetInA(int64_t row, int64_t step) const {
    return shape.transposeA ? step * shape.strideA + row : row * shape.strideA + step;
  }

  /// The block of B to prefetch: the next slice's, or after the last slice, the first block of the
  /// tile to the right.
  Lookahead followingBlock() const {
    const bool last = first + depth == shape.k;
    const int64_t step = last ? 0 : first + depth, column = last ? columns : 0;
    return shape.transposeB
               ? Lookahead(task.b, column * shape.strideB + step, shape.strideB, columns, depth)
               : Lookahead(task.b, step * shape.strideB + column, shape.strideB, depth, columns);
  }

  Lookahead &ahead() { return nextA.isDone() ? nextB : nextA; }

  void packB() const {
    Packing to;
    to.step = panelColumns;
    float *panel = panels;
    for (int vector = 0; vector < vectors; panel += panelFloats)
      for (int i = 0, count = nextPanelVectors(vectors - vector); i < count; ++i)
        to.starts[vector++] = panel + i * vectorLanes;
    if (shape.transposeB)
      packColumns(task.b + first, shape.strideB, depth, columns, to);
    else
      packRows(task.b + first * shape.strideB, shape.strideB, depth, columns, to);
  }

  /// Copies a strip of A to scratch memory and multiplies it. The copy has a constant stride,
  /// chosen to spread the strip over the cache's sets.
  void multiplyRows(int64_t row, int rows) {
    for (int i = 0; i < stripRows; ++i) {
      const float *source = task.a + offsetInA(row + (i < rows ? i : 0), first);
#pragma GCC unroll 1
      for (int step = 0; step < depth; step += vectorLanes)
        store(task.scratch + i * productStripStride + step, loadUpTo(source + step, depth - step));
    }
    multiplyStrip<productStripStride, 1>(task.scratch, row, rows);
  }

  /// A strip of a transposed A is only a part of each cache line, so several are packed at once.
  void multiplySlab(int64_t row, int rows) {
    const auto place = [&](int i) {
      return task.scratch + i / lineFloats * lineFloats * depth + i % lineFloats;
    };
    Packing to;
    to.step = lineFloats;
    for (int i = 0; i < rows; i += vectorLanes)
      to.starts[i / vectorLanes] = place(i);
    packRows(task.a + offsetInA(row, first), shape.strideA, depth, rows, to);
    for (int i = 0; i < rows; i += stripRows)
      multiplyStrip<1, lineFloats>(place(i), row + i, countUpTo(stripRows, rows - i));
  }

  template <int RowStep, int DepthStep>
  GPTC_INLINE void multiplyStrip(const float *strip, int64_t row, int rows) {
    static constexpr BlockFunction blocks[panelVectors] = {multiplyBlock<RowStep, DepthStep, 1>,
                                                           multiplyBlock<RowStep, DepthStep, 2>,
                                                           multiplyBlock<RowStep, DepthStep, 3>};
    const float *panel = panels;
    for (int vector = 0; vector < vectors; panel += panelFloats) {
      const int count = nextPanelVectors(vectors - vector);
      const int column = vector * vectorLanes;
      const BlockResult result = resultAt(row, column);
      if (rows == stripRows && column + count * vectorLanes <= columns)
        blocks[count - 1](strip, panel, depth, result, ahead());
      else
        multiplyEdge(blocks[count - 1], strip, panel, result, rows,
                     countUpTo(count * vectorLanes, columns - column));
      vector += count;
    }
  }

  /// Computes a whole register block into a temporary buffer, and copies the part that lies inside
  /// C.
  [[gnu::noinline]] void multiplyEdge(BlockFunction block, const float *strip, const float *panel,
                                      const BlockResult &result, int rows, int width) {
    alignas(64) float whole[stripRows * panelColumns];
    block(strip, panel, depth, {whole, panelColumns, zeros, 0}, ahead());
#pragma GCC unroll 1
    for (int i = 0; i < rows * width; ++i)
      result.c[i / width * result.stride + i % width] =
          whole[i / width * panelColumns + i % width] +
          result.addend[i / width * result.addendStride + i % width];
  }

  GPTC_INLINE BlockResult resultAt(int64_t row, int column) const {
    float *c = task.c + row * shape.strideC + column;
    if (first > 0 || shape.accumulate)
      return {c, shape.strideC, c, shape.strideC};
    if (shape.bias)
      return {c, shape.strideC, task.bias + row * shape.strideBias + column, shape.strideBias};
    return {c, shape.strideC, zeros, 0};
  }

  alignas(64) static constexpr float zeros[panelColumns] = {};

  const GemmTask &task;
  const MatmulShape &shape;
  int64_t first;
  int depth, columns, vectors;
  int64_t panelFloats;
  float *panels;
  Lookahead nextA, nextB;
};

inline void multiply(const GemmTask &task) {
  const int64_t k = task.shape.k;
  const int64_t depth = roundUp(ceilDiv(k, ceilDiv(k, gemmDepth)), lineFloats);
  for (int64_t first = 0; first < k; first += depth)
    Slice(task, first, countUpTo(depth, k - first)).multiply();
}

} // namespace gptc::cpu::gemm
