// The tiles of the gated delta rule: moving heads in and out of them, and their products. They hold
// floats, whatever the tensors' type.
#pragma once

#include "runtime/cpu/Rows.h"
#include "runtime/cpu/Tiles.h"
#include "support/contract/RecurrentShapes.h"

namespace gptc::cpu::delta {

inline constexpr int chunkRows = GatedDeltaRuleShape::chunkRows;

/// A row is a register block longer than it needs to be, so that the rows of a column do not
/// compete for a few sets of the cache.
template <int Rows, int Columns>
struct Matrix : Tile<paddedHeadSize(Rows), roundUp(Columns, blockColumns) + blockColumns> {
  static constexpr int columns = Columns, stride = roundUp(Columns, blockColumns) + blockColumns;

  /// Calls `body(lanes)` along a row.
  template <typename Body>
  GPTC_INLINE static void sweep(const Body &body) {
    for (int column = 0; column < Columns / vectorLanes * vectorLanes; column += vectorLanes)
      body(Lanes<vectorLanes>{column});
    if constexpr (Columns % vectorLanes != 0)
      body(Lanes<Columns % vectorLanes>{Columns / vectorLanes * vectorLanes});
  }

  /// The lanes past the last column may hold anything.
  template <int Count>
  GPTC_INLINE Floats at(int row, Lanes<Count> lanes) const {
    return load((*this)[row] + lanes.first);
  }
  template <int Count>
  GPTC_INLINE void set(int row, Lanes<Count> lanes, Floats x) {
    store((*this)[row] + lanes.first, x);
  }

  /// Sets each of the first `rows` rows to `valueAt(row, lanes)`.
  template <typename Value>
  GPTC_INLINE void fill(int rows, const Value &valueAt) {
    for (int row = 0; row < rows; ++row)
      sweep([&](auto lanes) { set(row, lanes, valueAt(row, lanes)); });
  }
  void scaleRows(int rows, const float *factors) {
    fill(rows, [&](int row, auto lanes) { return at(row, lanes) * factors[row]; });
  }
  void scale(float factor) {
    fill(Rows, [&](int row, auto lanes) { return at(row, lanes) * factor; });
  }

  template <typename Element>
  void read(const Element *source, int64_t sourceStride, int rows) {
    fill(rows, [&]<int Count>(int row, Lanes<Count> lanes) {
      return load<Count>(source + row * sourceStride + lanes.first);
    });
  }
  template <typename Element>
  void write(Element *destination, int64_t destinationStride, int rows) const {
    for (int row = 0; row < rows; ++row)
      sweep(
          [&](auto lanes) { lanes.store(destination + row * destinationStride, at(row, lanes)); });
  }

  /// Takes the first `rows` rows of `other` as its columns.
  void transposeFrom(const Matrix<Columns, Rows> &other, int rows = Columns) {
    transpose(other[0], other.stride, (*this)[0], stride, rows, Rows);
  }

  /// The dot product of a row with the same row of `other`.
  float dot(int row, const Matrix &other) const {
    Sum sum;
    sweep([&](auto lanes) { sum.add(lanes, at(row, lanes) * other.at(row, lanes)); });
    return sum.finish();
  }
};

using Square = Matrix<chunkRows, chunkRows>;

/// How a product takes its left operand.
enum class Left { Plain, Transposed };

/// result[first, first + rows) (+)= left[those rows, from, to) · right[from, to)
template <Left Form, typename A, typename B, typename C>
void multiplyPart(const A &left, const B &right, C &result, int first, int rows, int from, int to,
                  bool accumulate, int columns = C::columns) {
  static_assert(B::stride == C::stride);
  constexpr int rowStep = Form == Left::Plain ? A::stride : 1;
  constexpr int depthStep = Form == Left::Plain ? 1 : A::stride;
  RowsAhead<1> nothing;
  multiply<rowStep, depthStep, C::stride>(left[0] + first * rowStep + from * depthStep, right[from],
                                          result[first], rows, to - from, columns, accumulate,
                                          nothing);
}

template <typename A, typename B, typename C>
void setProduct(const A &left, const B &right, C &result, int rows, int depth) {
  multiplyPart<Left::Plain>(left, right, result, 0, rows, 0, depth, /*accumulate=*/false);
}

template <Left Form = Left::Plain, typename A, typename B, typename C>
void addProduct(const A &left, const B &right, C &result, int rows, int depth) {
  multiplyPart<Form>(left, right, result, 0, rows, 0, depth, /*accumulate=*/true);
}

/// Sets the diagonal and what lies below it. The rest may hold anything.
template <typename A, typename B>
void setLowerProduct(const A &left, const B &right, Square &result, int rows) {
  for (int row = 0; row < rows; row += blockRows)
    multiplyPart<Left::Plain>(left, right, result, row, blockRows, 0, A::columns,
                              /*accumulate=*/false, countUpTo(rows, row + blockRows));
}

/// `lower` is 0 above its diagonal.
template <Left Form, typename B>
void addTriangularProduct(const Square &lower, const B &right, B &result, int rows) {
  for (int row = 0; row < rows; row += blockRows)
    multiplyPart<Form>(lower, right, result, row, blockRows, Form == Left::Plain ? 0 : row,
                       Form == Left::Plain ? countUpTo(rows, row + blockRows) : rows,
                       /*accumulate=*/true);
}

/// Replaces X by the U for which U = X + `strict` · U, where `strict` is strictly lower triangular.
/// The rows that are solved already enter a block of rows through one product.
template <Left Form, typename B>
void substitute(const Square &strict, B &x, int rows) {
  constexpr bool down = Form == Left::Plain;
  const int blocks = static_cast<int>(ceilDiv(rows, blockRows));
  for (int block = 0; block < blocks; ++block) {
    const int first = (down ? block : blocks - 1 - block) * blockRows;
    const int end = countUpTo(rows, first + blockRows);
    multiplyPart<Form>(strict, x, x, first, blockRows, down ? 0 : end, down ? first : rows,
                       /*accumulate=*/true);
    for (int step = 1; step < end - first; ++step) {
      const int row = down ? first + step : end - 1 - step;
      for (int known = down ? first : row + 1; known < (down ? row : end); ++known) {
        const float factor = down ? strict[row][known] : strict[known][row];
        B::sweep(
            [&](auto lanes) { x.set(row, lanes, x.at(row, lanes) + x.at(known, lanes) * factor); });
      }
    }
  }
}

} // namespace gptc::cpu::delta
