// The formulas of cross-entropy, for rows of logits that may be padded, or parts of longer rows.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc::gpt {

/// Not minus infinity, since a row may be all padding, and differences of infinities are NaN.
inline constexpr double paddingLogit = -1e30;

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
  /// `seed` is a scalar, or has an element for each row.
  Expr gradient(Expr logSumExp, Expr targets, mlir::Value seed, mlir::Value squaresSeed) const;
};

/// `value` in the rows whose target is counted, and 0 in the others.
Expr ifCounted(Expr targets, Expr value);

/// The results of a `gpt.cross_entropy` whose results have these types.
llvm::SmallVector<mlir::Value> lossesOf(Expr logSumExp, Expr expectedLogit, Expr targets,
                                        mlir::TypeRange types);

/// A student's and a teacher's logits, divided by the temperature.
struct SoftenedRows {
  /// `real` is the number of columns before the padding, as a float, or null.
  static SoftenedRows of(Expr student, Expr teacher, double temperature, mlir::Value real);

  /// What gives the divergence of each row: KL = gap - ofTeacher + ofStudent.
  struct Statistics {
    Expr ofStudent, ofTeacher; ///< The log-sum-exps.
    Expr gap;                  ///< The mean of teacher - student, under the teacher's softmax.

    Expr divergence() const { return gap - ofTeacher + ofStudent; }
  };
  Statistics statistics() const;

  Expr student, teacher;
};

} // namespace gptc::gpt
