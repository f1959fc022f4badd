// The formulas of cross-entropy, for rows of logits that may be padded, or parts of longer rows.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc::gpt {

struct SoftmaxRows {
  Expr logits;      ///< Far below all others in the padding.
  Expr columns;     ///< Each logit's.
  Expr target;      ///< For each row, its column among these; perhaps none of them.
  mlir::Value real; ///< The columns before the padding. Null if there is none.
  double smoothing;
  int64_t classes; ///< Of the whole row.

  /// For each row, these columns' share of the logit that the smoothed target expects.
  Expr expectedLogit() const;
  /// `targets` are the ids themselves, and `squaresSeed` may be null.
  Expr gradient(Expr logSumExp, Expr targets, mlir::Value seed, mlir::Value squaresSeed) const;
};

/// The loss, and if `squares` the z-loss, each summed over the rows whose target is counted.
llvm::SmallVector<mlir::Value> sumLosses(Expr logSumExp, Expr expectedLogit, Expr targets,
                                         bool squares);

} // namespace gptc::gpt
