// Finds each tensor's largest magnitude over all the ranks that share it, for its FP8 scale.
#pragma once

#include "lib/Transforms/Utils/Rewrites.h"

namespace gptc {

/// `tensor`, before any reshapes that kept its columns.
mlir::Value withoutReshapes(mlir::Value tensor);

/// If `tensor` is the leading rows of an all-gather's result over these axes, returns that result.
mlir::OpResult gatheredOver(Axes axes, mlir::Value tensor);

class Magnitudes {
public:
  explicit Magnitudes(mlir::ModuleOp module) : module(module), symbols(module) {}

  /// The state that `tensor` is all or part of, perhaps once gathered, if that holds weights.
  gpt::StateOp weightsOf(mlir::Value tensor) const;

  /// A scalar, at the builder's position. An activation's is found in the kernel that makes it
  /// where that is a generated one. A weight's is read from a state.
  gpt::Expr of(gpt::Expr tensor);

  /// Sets those states at the end of `entry`, which has just changed the weights.
  void measureWeights(mlir::func::FuncOp entry, gpt::Phase phase);

private:
  mlir::ModuleOp module;
  mlir::SymbolTable symbols;
  llvm::MapVector<gpt::StateOp, gpt::StateOp> ofWeights;
};

} // namespace gptc
