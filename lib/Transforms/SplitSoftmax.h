// Cross-entropy over logits of which each tensor rank holds some columns.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc {

/// This rank's columns. They are compared as floats, which hold every token id exactly.
struct VocabularyShare {
  /// `classes` counts the real columns of all ranks.
  VocabularyShare(gpt::ExprBuilder &b, int64_t columns, std::optional<uint64_t> classes);

  int ranks;
  mlir::Value first;
  mlir::Value real; ///< The columns before the padding, perhaps none. Null if there is no padding.
};

class SplitSoftmax {
public:
  /// Exchanges each row's log-sum-exp and its target's logit, in one collective.
  SplitSoftmax(gpt::ExprBuilder &b, const VocabularyShare &share, mlir::Value logits,
               mlir::Value targets);

  /// The same on every rank.
  gpt::Expr loss(gpt::ExprBuilder &b) const;
  /// Of this rank's logits.
  gpt::Expr gradient(gpt::ExprBuilder &b, mlir::Value seed) const;

private:
  struct Row {
    gpt::Expr columns, logits, target;
  };

  // Each kernel builds these anew: sharing them would store tensors as large as the logits.
  Row readRow(gpt::ExprBuilder &b) const;
  gpt::Expr logSumExp(gpt::ExprBuilder &b) const;
  gpt::Expr ifCounted(gpt::Expr value) const;

  VocabularyShare share;
  mlir::Value logits, targets;
  llvm::SmallVector<mlir::Value> rankLogSumExps, rankChosen;
};

} // namespace gptc
