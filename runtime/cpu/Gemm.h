// One tile of a GEMM, on one thread. A block of B is packed into panels that stay in the L2 cache,
// and each strip of A is multiplied by every panel.
//
// Every element is summed in the same order wherever it lies, so the result is bitwise independent
// of the tiling and the number of threads.
#pragma once

#include "runtime/cpu/GemmBlock.h"
#include "runtime/cpu/GemmPacking.h"
#include "runtime/cpu/Gemv.h"
#include "runtime/cpu/MatmulKernel.h"

namespace gptc::cpu::gemm {

/// The part of a GEMM task that covers `steps` steps along k, from element `first` on.
template <typename Unit>
class Slice {
  using Element = typename Unit::Element;
  static constexpr int stripRows = Unit::stripRows, panelVectors = Unit::panelVectors,
                       panelColumns = Unit::panelColumns;
  static_assert(gemmGranule % stripRows == 0 && gemmGranule % panelColumns == 0);

public:
  Slice(const GemmTask &task, int64_t first, int64_t steps)
      : task(task), shape(task.shape), a(static_cast<const Element *>(task.a)),
        b(static_cast<const Element *>(task.b)), first(first),
        length(countUpTo(steps * perStep<Element>, shape.k - first)),
        depth(static_cast<int>(roundUp(ceilDiv(length, perStep<Element>), Unit::stepsAtOnce))),
        columns(static_cast<int>(shape.n)), panelFloats(roundUp(depth, vectorLanes) * panelColumns),
        staged(perStep<Element> > 1 && shape.output != ElementType::F32) {}

  void multiply() {
    for (int part = 0; part < task.parts; ++part)
      packB(part);
    const int height = shape.transposeA ? slabRows : stripRows;
    // Start prefetching the next block of B this many rows before the end: late enough that it
    // stays in the cache, and early enough to fetch all of it.
    constexpr int fetchingRows = 256;
    const int64_t fetchingRow = shape.m > fetchingRows ? shape.m - fetchingRows : 0;
    for (int64_t row = 0; row < shape.m; row += height) {
      const int rows = countUpTo(height, shape.m - row);
      // Prefetch the next rows of A; after the last rows, the first rows of the next slice.
      const int64_t next =
          row + height < shape.m ? offsetInA(row + height, first) : offsetInA(0, first + length);
      nextA = shape.transposeA ? Lookahead(a, next, shape.strideA, length, height)
                               : Lookahead(a, next, shape.strideA, height, length);
      if (row <= fetchingRow && fetchingRow < row + height)
        nextB = followingBlock();
      if (shape.transposeA)
        multiplySlab(row, rows);
      else
        multiplyRows(row, rows);
    }
  }

private:
  /// A slab is packed in bands, each as many whole strips as fit in a whole number of vectors.
  static constexpr int bandLanes = roundUp(stripRows, vectorLanes),
                       bandRows = bandLanes / stripRows * stripRows,
                       slabRows = gemmSlab / bandLanes * bandRows;

  struct Panel {
    int part, column, vectors;
  };

  bool isLast() const { return first + length == shape.k; }

  int64_t offsetInA(int64_t row, int64_t k) const {
    return shape.transposeA ? k * shape.strideA + row : row * shape.strideA + k;
  }
  int64_t offsetInB(int64_t column, int64_t k) const {
    return shape.transposeB ? column * shape.strideB + k : k * shape.strideB + column;
  }

  /// The block of B to prefetch: the next slice's, or after the last slice, the first block of the
  /// tile to the right.
  Lookahead followingBlock() const {
    const int64_t start = isLast() ? offsetInB(columns, 0) : offsetInB(0, first + length);
    return shape.transposeB ? Lookahead(b, start, shape.strideB, columns, length)
                            : Lookahead(b, start, shape.strideB, length, columns);
  }

  Lookahead &ahead() { return nextA.isDone() ? nextB : nextA; }

  void packB(int part) {
    Packing to;
    for (int column = 0; column < columns; ++panelCount) {
      // Four last vectors become two and two, since a panel of one would run at half the rate.
      const int left = static_cast<int>(ceilDiv(columns - column, vectorLanes));
      const int vectors = panelVectors == 3 && left == 4 ? 2 : countUpTo(panelVectors, left);
      panels[panelCount] = {part, column, vectors};
      for (int i = 0; i < vectors; ++i, column += vectorLanes)
        to.add(column, packedPanel(panelCount) + i * vectorLanes);
    }
    const Operand<Element> from{b + offsetInB(part * task.partStride, first), shape.strideB, length,
                                columns};
    if (shape.transposeB)
      packAlong<panelColumns>(from, depth, to);
    else
      packAcross<panelColumns>(from, depth, to);
  }

  float *packedPanel(int number) const {
    return task.scratch + task.layout.panels + number * panelFloats;
  }

  Operand<Element> rowsOfA(int64_t row, int most) const {
    return {a + offsetInA(row, first), shape.strideA, length, countUpTo(most, shape.m - row)};
  }

  void multiplyRows(int64_t row, int rows) {
    const Operand<Element> from = rowsOfA(row, rows);
    float *strip = task.scratch;
    for (int i = 0; i < stripRows; ++i) {
#pragma GCC unroll 1
      for (int step = 0, end = depth; step < end; step += vectorLanes)
        store(strip + i * gemmStripStride + step, from.along(step, i));
    }
    multiplyStrip<gemmStripStride, 1>(strip, row, rows);
  }

  /// A strip of a transposed A is only a part of each cache line, so several are packed at once.
  void multiplySlab(int64_t row, int rows) {
    // The gap between bands spreads them over the cache's sets.
    const auto place = [&](int i) {
      return task.scratch + task.layout.slab + i / bandRows * bandLanes * (depth + 2) +
             i % bandRows;
    };
    Packing to;
    for (int band = 0; band < rows; band += bandRows)
      for (int lane = 0; lane < bandLanes; lane += vectorLanes)
        to.add(band + lane, place(band) + lane);
    // The last band's spare lanes read on into the next slab, since whole vectors load faster.
    packAcross<bandLanes>(rowsOfA(row, slabRows + bandLanes), depth, to);
    for (int i = 0; i < rows; i += stripRows) {
      const int height = countUpTo(stripRows, rows - i);
      if constexpr (Unit::takesSlabs) {
        multiplyStrip<1, bandLanes>(place(i), row + i, height);
      } else {
        transpose(place(i), bandLanes, task.scratch, gemmStripStride, depth, stripRows);
        multiplyStrip<gemmStripStride, 1>(task.scratch, row + i, height);
      }
    }
  }

  template <int RowStep, int DepthStep, int Vectors = panelVectors>
  GPTC_INLINE static BlockFunction blockOf([[maybe_unused]] int vectors) {
    if constexpr (Vectors > 1)
      if (vectors < Vectors)
        return blockOf<RowStep, DepthStep, Vectors - 1>(vectors);
    return Unit::template multiplyBlock<RowStep, DepthStep, Vectors>;
  }

  template <int RowStep, int DepthStep>
  GPTC_INLINE void multiplyStrip(const float *strip, int64_t row, int rows) {
    for (int number = 0; number < panelCount; ++number) {
      const Panel &panel = panels[number];
      const BlockFunction block = blockOf<RowStep, DepthStep>(panel.vectors);
      const BlockResult result = resultAt(row, panel.part, panel.column);
      const int width = panel.vectors * vectorLanes;
      if (rows == stripRows && panel.column + width <= columns)
        block(strip, packedPanel(number), depth, result, ahead());
      else
        multiplyEdge(block, strip, packedPanel(number), result, rows,
                     countUpTo(width, columns - panel.column));
    }
    if (!isLast())
      return;
    if constexpr (perStep<Element> > 1)
      for (int i = 0; staged && i < rows * task.parts; ++i)
        narrow(row + i / task.parts, i % task.parts);
    if (task.epilogue)
      task.epilogue->finish(row, rows);
  }

  /// Computes a whole block into a temporary buffer, and copies the part that lies inside C.
  [[gnu::noinline]] void multiplyEdge(BlockFunction block, const float *strip, const float *panel,
                                      const BlockResult &result, int rows, int width) {
    alignas(64) float whole[stripRows * panelColumns];
    block(strip, panel, depth, {whole, panelColumns, zeros, 0}, ahead());
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 1
      for (int j = 0; j < width; j += vectorLanes)
        storeUpTo(result.c + i * result.stride + j,
                  load(whole + i * panelColumns + j) +
                      loadUpTo(result.addend + i * result.addendStride + j, width - j),
                  width - j);
    }
  }

  /// The f32 sums of a row of a bf16 result. A task with one slice reuses one strip of them.
  float *stagedSums(int64_t row, int part) const {
    return task.scratch + task.layout.sums + part * task.layout.columns / task.parts +
           (first == 0 && isLast() ? row % stripRows : row) * task.layout.columns;
  }

  GPTC_INLINE BlockResult resultAt(int64_t row, int part, int column) const {
    const int64_t inRow = part * task.partStride + column;
    float *c = staged ? stagedSums(row, part) + column
                      : static_cast<float *>(task.c) + row * shape.strideC + inRow;
    const int64_t stride = staged ? task.layout.columns : shape.strideC;
    if (first > 0 || (shape.accumulate && !staged))
      return {c, stride, c, stride};
    if (shape.bias && !staged)
      return {c, stride, static_cast<const float *>(task.bias) + row * shape.strideBias + inRow,
              shape.strideBias};
    return {c, stride, zeros, 0};
  }

  /// Adds the bias and the old result to a row's finished sums, and rounds them once.
  void narrow(int64_t row, int part) const {
    const float *sums = stagedSums(row, part);
    const int64_t inRow = part * task.partStride;
    Element *c = static_cast<Element *>(task.c) + row * shape.strideC + inRow;
    const Element *bias =
        shape.bias ? static_cast<const Element *>(task.bias) + row * shape.strideBias + inRow
                   : nullptr;
    const bool accumulate = shape.accumulate;
#pragma GCC unroll 1
    for (int column = 0, end = columns; column < end; column += vectorLanes) {
      Floats sum = load(sums + column);
      if (bias)
        sum += loadUpTo(bias + column, end - column);
      if (accumulate)
        sum += loadUpTo(c + column, end - column);
      storeUpTo(c + column, sum, end - column);
    }
  }

  alignas(64) static constexpr float zeros[panelColumns] = {};

  const GemmTask &task;
  const MatmulShape &shape;
  const Element *a, *b;
  int64_t first;
  int length; ///< Elements along k.
  int depth;  ///< Steps, with padding.
  int columns;
  int64_t panelFloats;
  bool staged; ///< The sums are in scratch memory instead of in C.
  Panel panels[gemmColumns / panelColumns];
  int panelCount = 0;
  Lookahead nextA, nextB;
};

template <typename Unit>
void multiply(const GemmTask &task) {
  [[maybe_unused]] const typename Unit::InUse inUse{};
  const int64_t all = gemmSteps(task.shape);
  const int64_t steps = roundUp(ceilDiv(all, ceilDiv(all, gemmDepth)), lineFloats);
  for (int64_t first = 0; first < all; first += steps)
    Slice<Unit>(task, first * perStep<typename Unit::Element>, steps).multiply();
}

template <typename Unit>
inline constexpr Gemm on{multiply<Unit>, multiplyVector<typename Unit::Element>, Unit::stripRows,
                         Unit::columnsAtOnce, Unit::description};

} // namespace gptc::cpu::gemm
