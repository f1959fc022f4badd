// Cross-entropy over logits of which each tensor rank holds some columns.
#pragma once

#include "gptc/Dialect/Gpt/Softmax.h"

namespace gptc {

/// This rank's columns. They are compared as floats, which hold every token id exactly.
struct VocabularyShare {
  /// `classes` counts the real columns of all ranks.
  VocabularyShare(gpt::ExprBuilder &b, int64_t columns, std::optional<uint64_t> classes);

  int ranks;
  int64_t classes;
  mlir::Value first;
  mlir::Value real; ///< The columns before the padding, perhaps none. Null if there is no padding.
};

class SplitSoftmax {
public:
  /// Exchanges each row's log-sum-exp and its target's logit, in one collective.
  SplitSoftmax(gpt::ExprBuilder &b, const VocabularyShare &share, mlir::Value logits,
               mlir::Value targets, double smoothing);

  /// As `sumLosses` gives them, and the same on every rank.
  llvm::SmallVector<mlir::Value> losses(gpt::ExprBuilder &b, bool squares) const;
  /// Of this rank's `logits`, which are the same values as before.
  gpt::Expr gradient(gpt::ExprBuilder &b, mlir::Value logits, mlir::Value seed,
                     mlir::Value squaresSeed) const;

private:
  // Each kernel builds these anew: sharing them would store tensors as large as the logits.
  gpt::SoftmaxRows readRows(gpt::ExprBuilder &b, mlir::Value logits) const;
  gpt::Expr logSumExp(gpt::ExprBuilder &b) const;

  VocabularyShare share;
  mlir::Value targets;
  double smoothing;
  llvm::SmallVector<mlir::Value> rankLogSumExps, rankChosen;
};

} // namespace gptc
