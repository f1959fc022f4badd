// The formulas of cross-entropy, for rows of logits that may be padded, or parts of longer rows.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc::gpt {

struct SoftmaxRows {
  Expr logits;      ///< Padding columns hold a very large negative value.
  Expr columns;     ///< Each logit's column index.
  Expr target;      ///< Each row's target, in the numbering of `columns`; it may be out of range.
  mlir::Value real; ///< The number of columns before the padding. Null if there is no padding.
  double smoothing;
  int64_t classes; ///< The number of classes in the full row.

  /// For each row, these columns' contribution to the expected logit under the smoothed target.
  Expr expectedLogit() const;
  /// The logits' gradient. `targets` holds the global token ids, and `squaresSeed` may be null.
  Expr gradient(Expr logSumExp, Expr targets, mlir::Value seed, mlir::Value squaresSeed) const;
};

/// `value` in the rows whose target is counted, and 0 in the others.
Expr ifCounted(Expr targets, Expr value);

/// The loss, and if `squares` the z-loss, each summed over the rows whose target is counted.
llvm::SmallVector<mlir::Value> sumLosses(Expr logSumExp, Expr expectedLogit, Expr targets,
                                         bool squares);

} // namespace gptc::gpt
