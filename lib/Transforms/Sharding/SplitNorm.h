// RMSNorm over rows of which each tensor rank holds a part.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc {

/// The ranks exchange one float for each row in each direction, and never the rows. All tensors
/// here are one rank's parts.
class SplitNorm {
public:
  /// Builds the whole rows' sums of squares.
  SplitNorm(gpt::ExprBuilder &b, mlir::Value input, int64_t ranks);

  mlir::Value forward(gpt::ExprBuilder &b, mlir::Value gain, gpt::RmsNormOp norm) const;
  /// The gradients of the input and of the gain.
  std::pair<mlir::Value, mlir::Value> backward(gpt::ExprBuilder &b, mlir::Value gain,
                                               mlir::Value gradient, gpt::NormGradOp norm) const;

private:
  gpt::Expr scale(gpt::ExprBuilder &b, const llvm::APFloat &epsilon) const;

  mlir::Value input, squares;
  double columns; ///< The length of a full row, over all ranks.
};

} // namespace gptc
