// Each optimizer's formula. Clipping, skipped steps, sharding, offloading and checkpoints are
// common to all, and know an optimizer only by this description. runtime/train/OptimizerScalars.cpp
// gives its scalars their values.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "llvm/ADT/StringMap.h"

namespace gptc {

struct Optimizer {
  /// A group of parameters that are updated alike, and their slots.
  struct State {
    gpt::Expr weights;
    std::vector<gpt::Expr> slots;
  };
  /// Gives the next state, element by element, from the clipped gradient. It must leave an element
  /// at 0 if all its inputs are 0, as they are in padding.
  using Step = std::function<State(const State &state, gpt::Expr gradient, bool decays)>;
  using Scalars = llvm::StringMap<mlir::Value>;

  llvm::StringRef name;                     ///< `optimizer.kind`
  llvm::SmallVector<llvm::StringRef> slots; ///< They start at 0. Checkpoints store them by name.
  llvm::SmallVector<llvm::StringRef> scalars;
  /// Emits the part of the formula that all elements share, as one small kernel, and returns the
  /// per-element step.
  Step (*prepare)(gpt::ExprBuilder &b, gpt::Expr rate, const Scalars &scalars);
};

/// Null for an unknown name.
const Optimizer *findOptimizer(llvm::StringRef name);

} // namespace gptc
