// What the compiler and the runtime must agree on for the kernels of a mixture of experts. A *row*
// is one token's visit to one expert. Rows lie in groups, expert by expert, and how many each has
// is known only on the device. Strides count elements.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc {

/// Lays the launch's choices out as rows, by a stable sort on their experts.
///
/// Input: the expert of each choice (dense int32), `choices` to a token. One outside the experts
/// counts as the nearest. Outputs, dense int32: a `RowOrder` for each index, and each expert's
/// count.
struct SortShape {
  int64_t experts, choices;

  GPTC_FIELDS(experts, choices)
};

/// Record i describes choice i in its first field, and row i in the others.
struct RowOrder {
  int32_t rowOfChoice, choiceOfRow, tokenOfRow;
};

inline constexpr int64_t mostExperts = 1024;

/// Products with each expert's matrix W[e], which is [outputs, inputs]. The matrices are dense, and
/// follow one another. X is [rows, inputs] and Y is [rows, outputs].
///
///   Forward          Y = X · W[e]ᵀ + bias[e]   Inputs: X, W, counts, and the bias if there is one.
///   InputGradient    X = Y · W[e]              Inputs: Y, W, counts.
///   WeightGradient   W[e] (+)= Yᵀ · X          Inputs: Y, X, counts. Only e's rows take part.
///
/// The counts add up to the launch's rows. Sums are fp32, in an order that only the counts decide.
struct GroupedMatmulShape {
  enum class Form { Forward, InputGradient, WeightGradient };

  Form form;
  int64_t experts, outputs, inputs;
  int64_t strideX, strideY;
  bool bias = false; ///< Dense, [experts, outputs].
  /// Only for the weights' gradient. Without it, an expert that has no rows gets zeros.
  bool accumulate = false;
  ElementType type = ElementType::F32; ///< Of all but the weights' gradient, which is F32.

  GPTC_FIELDS(form, experts, outputs, inputs, strideX, strideY, bias, accumulate, type)

  /// The fp32 product of one expert that has this many rows.
  constexpr MatmulShape product(int64_t rows) const {
    if (form == Form::Forward)
      return {rows, outputs, inputs, false, true, strideX, inputs, strideY, bias, false};
    if (form == Form::InputGradient)
      return {rows, inputs, outputs, false, false, strideY, inputs, strideX, false, false};
    return {outputs, inputs, rows, true, false, strideY, strideX, inputs, false, accumulate};
  }
};

/// sums[e, :] (+)= the sum of expert e's rows, in a fixed order.
/// Inputs: the rows, counts. Output: dense F32 [experts, columns].
struct GroupedSumShape {
  int64_t experts, columns, stride;
  bool accumulate = false;
  ElementType type = ElementType::F32;

  GPTC_FIELDS(experts, columns, stride, accumulate, type)
};

/// Under CUDA. On the CPU only the products have a workspace: that of `product`.
int64_t cudaWorkspaceBytes(const SortShape &shape, int64_t rows);

} // namespace gptc
