// Finds how logits are made: a projection, and the pointwise ops after it.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "llvm/ADT/SetVector.h"

namespace gptc {

struct Head {
  /// Works backwards from `logits`.
  explicit Head(mlir::Value logits);

  /// The first op that uses the logits, before or after the transform, but is not `allowed`.
  mlir::Operation *findOtherUser(llvm::function_ref<bool(mlir::Operation *)> allowed) const;
  /// Applies the transform, in f32, to other logits. `extra` replaces each of the `extras`.
  mlir::Value apply(gpt::Expr logits, llvm::function_ref<mlir::Value(mlir::Value)> extra) const;

  gpt::LinearOp projection;
  llvm::SetVector<mlir::Operation *> transform; ///< In dependency order.
  llvm::SetVector<mlir::Value> extras;          ///< The scalars and rows that the transform takes.
  /// Why the logits do not match this pattern, or empty if they do. On a mismatch, `projection`,
  /// `transform` and `extras` are meaningless.
  std::string reason;
  mlir::Operation *obstacle = nullptr; ///< The op that caused the mismatch, if any.

private:
  void visit(mlir::Value value, mlir::Operation *user, llvm::ArrayRef<int64_t> shape);
};

/// A copy of a pointwise op on the mapped operands, with a result of `type`.
void clonePointwise(mlir::OpBuilder &builder, mlir::Operation &op, mlir::IRMapping &values,
                    mlir::Type type);

} // namespace gptc
