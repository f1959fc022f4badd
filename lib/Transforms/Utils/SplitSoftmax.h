// Cross-entropy over logits of which each tensor rank holds some columns.
#pragma once

#include "gptc/Dialect/Gpt/Softmax.h"

namespace gptc {

/// This rank's columns. They are compared as floats, which hold every token id exactly.
struct VocabularyShard {
  /// `classes` counts the real columns of all ranks.
  VocabularyShard(gpt::ExprBuilder &b, int64_t columns, std::optional<uint64_t> classes);

  /// Returns every rank's version of each of `rows`, in one collective.
  llvm::SmallVector<llvm::SmallVector<mlir::Value>> gather(gpt::ExprBuilder &b,
                                                           mlir::ValueRange rows) const;

  int ranks;
  int64_t classes;
  mlir::Value first;
  /// The number of local columns before the padding, possibly none. Null if there is no padding.
  mlir::Value real;
};

/// The log-sum-exp of whole rows, from those of the ranks' parts.
gpt::Expr joinLogSumExps(gpt::ExprBuilder &b, llvm::ArrayRef<mlir::Value> parts);

class SplitSoftmax {
public:
  /// Exchanges each row's log-sum-exp and its target's logit, in one collective.
  SplitSoftmax(gpt::ExprBuilder &b, const VocabularyShard &share, mlir::Value logits,
               mlir::Value targets, double smoothing);

  /// As from `lossesOf`. They are equal on every rank.
  llvm::SmallVector<mlir::Value> losses(gpt::ExprBuilder &b, mlir::TypeRange types) const;
  /// The gradient of this rank's `logits`, which must equal the logits given to the constructor.
  gpt::Expr gradient(gpt::ExprBuilder &b, mlir::Value logits, mlir::Value seed,
                     mlir::Value squaresSeed) const;

private:
  // Each kernel rebuilds these values: sharing them would store tensors as large as the logits.
  gpt::SoftmaxRows readRows(gpt::ExprBuilder &b, mlir::Value logits) const;

  VocabularyShard share;
  mlir::Value targets;
  double smoothing;
  llvm::SmallVector<mlir::Value> rankLogSumExps, rankChosen;
};

} // namespace gptc
