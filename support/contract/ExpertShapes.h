// What the compiler and the runtime must agree on for the kernels of a mixture of experts. A *row*
// is one token routed to one expert. Rows are grouped by expert, and each expert's row count is
// known only on the device. Strides count elements.
#pragma once

#include "support/contract/KernelShapes.h"

#include <algorithm>

namespace gptc {

/// Assigns a row to each of the launch's routing choices, by a stable sort on their experts.
///
/// Input: the expert of each choice (dense int32), with `choices` per token. An index out of range
/// is clamped to the nearest expert. Outputs, dense int32: a `RowOrder` for each index, and each
/// expert's row count.
struct SortShape {
  int64_t experts, choices;
  /// The last expert stands for those of other ranks. Its choices get the row -1.
  bool dropsLast = false;

  GPTC_FIELDS(experts, choices, dropsLast)
};

/// The sort's permutation. Record i holds the row of choice i, and the choice and token of row i.
struct RowOrder {
  int32_t rowOfChoice, choiceOfRow, tokenOfRow;
};

inline constexpr int64_t maxExperts = 1024;

/// Products with each expert's matrix W[e], which is [outputs, inputs]. The matrices are dense, and
/// follow one another. X is [rows, inputs] and Y is [rows, outputs].
///
///   Forward          Y = X · W[e]ᵀ + bias[e]   Inputs: X, W, counts, and the bias if there is one.
///   InputGradient    X = Y · W[e]              Inputs: Y, W, counts.
///   WeightGradient   W[e] (+)= Yᵀ · X          Inputs: Y, X, counts. Only e's rows take part.
///
/// The counts add up to at most the launch's rows, and any further rows are left alone. Sums are
/// fp32, in an order that only the counts decide.
struct GroupedMatmulShape {
  enum class Form { Forward, InputGradient, WeightGradient };

  Form form;
  int64_t experts, outputs, inputs;
  int64_t strideX, strideY;
  bool bias = false; ///< Dense, [experts, outputs].
  /// Only for the weights' gradient. Without it, an expert that has no rows gets zeros.
  bool accumulate = false;
  ElementType type = ElementType::F32; ///< Of every operand but the weight gradient, which is F32.

  GPTC_FIELDS(form, experts, outputs, inputs, strideX, strideY, bias, accumulate, type)

  /// The shape of the fp32 matmul of one expert that has `rows` rows.
  constexpr MatmulShape product(int64_t rows) const {
    if (form == Form::Forward)
      return {rows,   outputs, inputs, false, true, strideX,
              inputs, strideY, bias,   false, type, type};
    if (form == Form::InputGradient)
      return {rows,   inputs,  outputs, false, false, strideY,
              inputs, strideX, false,   false, type,  type};
    return {outputs, inputs, rows, true, false, strideY, strideX, inputs, false, accumulate, type};
  }
};

/// Under CUDA, the weights' gradient cuts each expert's rows into pieces, so that a crowded expert
/// is spread over many blocks. An expert's first piece goes straight into the result. Each later
/// piece has a matrix in the workspace, and those are then added in order.
struct CudaRowPieces {
  constexpr CudaRowPieces(const GroupedMatmulShape &shape, int64_t rows) {
    // This much is 1,024 large tiles, a few waves of any GPU. A larger matrix fills a GPU alone.
    constexpr int64_t enoughBytes = 64 << 20, shortest = 256, step = 64;
    const int64_t matrixBytes = shape.outputs * shape.inputs * int64_t{sizeof(float)};
    const int64_t most = std::max<int64_t>(1, enoughBytes / matrixBytes);
    // An expert is not cut unless its load is a quarter above the mean.
    length = roundUp(
        std::max({shortest, ceilDiv(5 * rows, 4 * shape.experts), ceilDiv(rows, most)}), step);
    later = shape.form == GroupedMatmulShape::Form::WeightGradient ? (rows - 1) / length : 0;
    bytes = later * matrixBytes;
  }

  int64_t length; ///< The rows of each piece but an expert's last.
  int64_t later;  ///< The most later pieces that any counts give.
  int64_t bytes;  ///< Of the workspace.
};

/// sums[e, :] (+)= the sum of expert e's rows, in a fixed order.
/// Inputs: the rows, counts. Output: dense F32 [experts, columns].
struct GroupedSumShape {
  int64_t experts, columns, stride;
  bool accumulate = false;
  ElementType type = ElementType::F32;

  GPTC_FIELDS(experts, columns, stride, accumulate, type)
};

/// Workspace bytes of the sort under CUDA. On the CPU only grouped matmuls need a workspace, which
/// is sized by `GroupedMatmulShape::product`.
int64_t cudaWorkspaceBytes(const SortShape &shape, int64_t rows);

} // namespace gptc
