// Lowers `gpt.balance_bias` to a count in each micro-batch, and a move at the end of the step.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace gptc {

class BalancedBiases {
public:
  /// Replaces each `gpt.balance_bias` by an accumulation, which `gpt-reduce-gradients` later sums
  /// over the data ranks.
  mlir::LogicalResult countLoads(mlir::func::FuncOp micro);
  /// Builds the ops that move the biases and clear their loads. As in `gpt.update`, nothing moves
  /// unless the gradient's `norm` is finite and the `count` of targets is positive.
  void move(gpt::ExprBuilder &b, mlir::Value norm, mlir::Value count) const;

private:
  struct Balance {
    gpt::StateOp loads;
    double rate = 0;
  };

  llvm::MapVector<gpt::StateOp, Balance> byBias;
};

} // namespace gptc
