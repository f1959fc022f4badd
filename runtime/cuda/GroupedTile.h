// One block's tile of a grouped GEMM. All three `GroupedMatmulShape::Form`s are expressed as:
// C[i, j] (+)= bias[j] + the sum over k of A(i, k) · B(j, k).
#pragma once

#include "runtime/cuda/GroupedPieces.h"
#include "runtime/cuda/TileOperand.h"

namespace gptc::cuda {

template <GroupedMatmulShape::Form Form, typename T, int Side>
struct GroupedTile {
  static constexpr bool forward = Form == GroupedMatmulShape::Form::Forward;
  static constexpr bool ofWeights = Form == GroupedMatmulShape::Form::WeightGradient;
  using Result = std::conditional_t<ofWeights, float, T>;

  /// All lanes of every warp call this.
  GPTC_DEVICE explicit GroupedTile(const GroupedMatmulArguments &arguments) {
    const GroupedMatmulShape &shape = arguments.shape;
    const auto *first = static_cast<const T *>(arguments.a);
    const auto *second = static_cast<const T *>(arguments.b);
    const int outputs = shape.outputs, inputs = shape.inputs;
    const int column = blockIdx.x % arguments.across * Side, band = blockIdx.x / arguments.across;

    if constexpr (ofWeights) {
      const RowPiece piece(arguments, band / arguments.down);
      const GroupRows &rows = piece.rows;
      const int row = band % arguments.down * Side;
      a = {first + rows.first * shape.strideY + row, shape.strideY,
           piece.exists ? outputs - row : 0};
      b = {second + rows.first * shape.strideX + column, shape.strideX, inputs - column};
      depth = rows.count;
      strideC = inputs;
      c = piece.result + row * strideC + column;
      accumulate = piece.accumulate;
    } else {
      const GroupRows rows = rowsOfTile(arguments.counts, shape.experts, band, Side);
      const int64_t strideA = forward ? shape.strideX : shape.strideY;
      const T *matrix = second + rows.expert * shape.outputs * inputs;
      a = {first + rows.first * strideA, strideA, rows.count};
      b = {matrix + column * (forward ? shape.inputs : 1), inputs,
           (forward ? outputs : inputs) - column};
      depth = forward ? inputs : outputs;
      strideC = forward ? shape.strideY : shape.strideX;
      c = static_cast<Result *>(arguments.c) + rows.first * strideC + column;
      if (forward && arguments.bias)
        bias = static_cast<const T *>(arguments.bias) + rows.expert * shape.outputs + column;
    }
  }

  /// Whether the block has nothing to do.
  GPTC_DEVICE bool idle() const { return a.count == 0 || (depth == 0 && accumulate); }
  GPTC_DEVICE bool holds(int row, int column) const { return row < a.count && column < b.count; }
  GPTC_DEVICE Result *result(int row, int column) const { return c + row * strideC + column; }
  GPTC_DEVICE float biasAt(int column) const {
    return bias && column < b.count ? loadScalar(bias + column) : 0;
  }

  TileOperand<T, ofWeights> a;
  TileOperand<T, !forward> b;
  int depth;
  bool accumulate = false;

private:
  Result *c;
  int64_t strideC;
  const T *bias = nullptr;
};

} // namespace gptc::cuda
