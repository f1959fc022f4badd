// Cross-entropy and its gradients, in a form that can run in the projection's epilogue.
//
// A softmax needs a whole row before it can store its first element. This form stores E = exp(z -
// c) instead, without the target's column, for a shift c that it guesses will be the target's
// logit. The logits' gradient is then v·E, plus w at the target, for two numbers v and w in each
// row:
//
//   dx = v·(E · W) + w·W[target];   dW += Eᵀ · (v·x);   dW[target] += w·x
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc {

class UnnormalizedSoftmax {
public:
  /// The row of the weights for each target, or row 0 if it has none.
  static gpt::Expr rowsOfTargets(gpt::Expr targets, int64_t classes);

  /// Projects `x`, which is [tokens, width]. `rows` is `rowsOfTargets(targets, classes)`.
  UnnormalizedSoftmax(gpt::Expr x, mlir::Value weight, gpt::Expr targets, gpt::Expr rows,
                      int64_t classes);

  /// As `lossesOf`.
  llvm::SmallVector<mlir::Value> losses(mlir::TypeRange types) const;

  /// Returns the gradient of `x`, and passes each share of the weights' gradient to `addToWeights`
  /// as soon as it is made. `squaresSeed` may be null.
  gpt::Expr differentiate(mlir::Value seed, mlir::Value squaresSeed,
                          llvm::function_ref<void(gpt::Expr)> addToWeights) const;

private:
  gpt::Expr lookUpTargets() const;

  gpt::ExprBuilder &b;
  mlir::Value x, weight, targets, rows;
  mlir::Value exponentials; ///< E
  /// In each row: the target's logit, its exponential, the sum of the others', and the log-sum-exp.
  mlir::Value targetLogit, ofTarget, ofOthers, logSumExp;
};

} // namespace gptc
