// The products of the gated delta rule. A head is cut into slabs as wide as a chunk is long, so
// every product is of two square tiles, whatever the head's sizes. The block stages both in shared
// memory, and each warp sums 16 rows by 32 columns in registers, in fp32.
#pragma once

#include "runtime/cuda/AccumulatorFragment.h"
#include "runtime/cuda/Recurrent.h"
#include "runtime/cuda/TensorCores.h"
#include "runtime/cuda/Vector.h"

namespace gptc::cuda::delta {

inline constexpr int side = GatedDeltaRuleShape::chunkRows, threads = DeltaArguments::threads;

/// A matrix in global memory, which reads as zeros beyond its size.
template <typename Element>
struct Piece {
  /// The tile whose first element is (row, column).
  GPTC_DEVICE Piece tile(int row, int column) const {
    return {data + row * stride + column, stride, rows - row < side ? rows - row : side,
            columns - column < side ? columns - column : side};
  }
  GPTC_DEVICE float get(int row, int column) const {
    return row < rows && column < columns ? loadScalar(data + row * stride + column) : 0;
  }
  GPTC_DEVICE void set(int row, int column, float value) const {
    if (row < rows && column < columns)
      storeGlobal(data + row * stride + column, narrow<Element>(value));
  }

  Element *data;
  int64_t stride;
  int rows, columns;
};

/// A thread's share of a tile of sums.
struct Sums : AccumulatorFragment<16, 32> {
  static GPTC_DEVICE int firstRow() { return threadIdx.x / warpThreads / 2 * 16; }
  static GPTC_DEVICE int firstColumn() { return threadIdx.x / warpThreads % 2 * 32; }
  static GPTC_DEVICE int row(int r) { return firstRow() + rowOf(r); }
  static GPTC_DEVICE int column(int c) { return firstColumn() + columnOf(c); }

  GPTC_DEVICE void scaleRows(const float *factors) {
    forEach([&](int r, int c) { (*this)(r, c) *= factors[row(r)]; });
  }
  /// Starts the sums at `factor` times the piece.
  template <typename Element>
  GPTC_DEVICE void read(Piece<Element> piece, float factor) {
    forEach([&](int r, int c) { (*this)(r, c) = factor * piece.get(row(r), column(c)); });
  }
  template <typename Element>
  GPTC_DEVICE void write(Piece<Element> piece) {
    forEach([&](int r, int c) { piece.set(row(r), column(c), (*this)(r, c)); });
  }
};

/// Which operands of a product are transposed.
enum class Transposes { Neither, Left, Right };

/// Every thread of the block makes the same calls. An operand stays until it is set again.
template <typename T>
class Multiplier {
public:
  static constexpr bool tensorCores = sizeof(T) == 2 && builtSm >= 80;
  using Staged = std::conditional_t<tensorCores, T, float>;
  /// The padding spreads a tile's columns over the banks.
  static constexpr int stride = side + (tensorCores ? 8 : 1);
  static constexpr int sharedBytes = 2 * side * stride * sizeof(Staged);

  /// Each row is multiplied by its factor, if there are any.
  template <typename Element>
  GPTC_DEVICE void setLeft(Piece<Element> piece, const float *factors = nullptr) {
    left.stage(piece, factors);
  }
  template <typename Element>
  GPTC_DEVICE void setRight(Piece<Element> piece) {
    right.stage(piece, nullptr);
  }
  /// The sums are zeros beyond `rows` and `columns`.
  GPTC_DEVICE void setRight(Sums &sums, int rows, int columns) {
    right.rows = rows;
    right.columns = columns;
    Sums::forEach([&](int r, int c) {
      *right.at(Sums::row(r), Sums::column(c)) = narrow<Staged>(sums(r, c));
    });
  }

  /// sums += left · right. The first barrier completes the operands, and the second frees them.
  template <Transposes Form = Transposes::Neither>
  GPTC_DEVICE void addTo(Sums &sums) const {
    constexpr bool ofLeft = Form == Transposes::Left, ofRight = Form == Transposes::Right;
    const int leftDepth = ofLeft ? left.rows : left.columns;
    const int rightDepth = ofRight ? right.columns : right.rows;
    syncBlock();
    if (Sums::firstRow() < (ofLeft ? left.columns : left.rows) &&
        Sums::firstColumn() < (ofRight ? right.rows : right.columns))
      multiply<ofLeft, ofRight>(sums, leftDepth < rightDepth ? leftDepth : rightDepth);
    syncBlock();
  }

  template <Transposes Form = Transposes::Neither, typename A, typename B>
  GPTC_DEVICE void add(Sums &sums, Piece<A> a, Piece<B> b, const float *factorsOfA = nullptr) {
    setLeft(a, factorsOfA);
    setRight(b);
    addTo<Form>(sums);
  }

private:
  struct Operand {
    /// A thread loads all its elements before it stores any, so that the loads overlap.
    template <typename Element>
    GPTC_DEVICE void stage(Piece<Element> piece, const float *factors) {
      constexpr int step = threads / side;
      const int row = threadIdx.x / side, column = threadIdx.x % side;
      const auto own =
          makeVector<side / step>([&](int i) { return piece.get(row + i * step, column); });
      GPTC_UNROLL
      for (int i = 0; i < side / step; ++i)
        *at(row + i * step, column) =
            narrow<Staged>(factors ? own[i] * factors[row + i * step] : own[i]);
      rows = piece.rows;
      columns = piece.columns;
    }

    template <bool Transposed = false>
    GPTC_DEVICE Staged *at(int row, int column) const {
      return data + (Transposed ? column * stride + row : row * stride + column);
    }

    Staged *data;
    int rows = 0, columns = 0;
  };

  template <bool OfLeft, bool OfRight>
  GPTC_DEVICE void multiply(Sums &sums, int depth) const {
    if constexpr (tensorCores) {
      // A lane points at one row, as it is stored, of one of a fragment's four 8 x 8 matrices.
      const int low = laneOfWarp() / 8 % 2 * 8, high = laneOfWarp() / 16 * 8;
      const int line = laneOfWarp() % 8;
      for (int k = 0; k < depth; k += 16) {
        const int m = Sums::firstRow() + low;
        const Fragment a = loadFragment<OfLeft>(OfLeft ? left.at(k + high + line, m)
                                                       : left.at(m + line, k + high));
        GPTC_UNROLL
        for (int pair = 0; pair < 2; ++pair) {
          const int n = Sums::firstColumn() + 16 * pair + high;
          const Fragment b = loadFragment<!OfRight>(OfRight ? right.at(n + line, k + low)
                                                            : right.at(k + low + line, n));
          multiplyAdd<T>(sums.tile[0][2 * pair], a, b.word[0], b.word[1]);
          multiplyAdd<T>(sums.tile[0][2 * pair + 1], a, b.word[2], b.word[3]);
        }
      }
    } else {
      const float *a = left.template at<OfLeft>(Sums::row(0), 0);
      const float *b = right.template at<OfRight>(0, Sums::column(0));
      for (int k = 0; k < depth; ++k, a += OfLeft ? stride : 1, b += OfRight ? 1 : stride)
        Sums::forEach([&](int r, int c) {
          sums(r, c) +=
              a[8 * r * (OfLeft ? 1 : stride)] * b[(c / 2 * 8 + c % 2) * (OfRight ? stride : 1)];
        });
    }
  }

  Operand left{sharedMemory<Staged>()}, right{sharedMemory<Staged>() + side * stride};
};

} // namespace gptc::cuda::delta
