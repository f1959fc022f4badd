// Finds how the `logits` entry point can compute only some consecutive positions of its sequence.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc {

/// The part of a tensor that belongs to the chosen positions.
struct Cut {
  /// The dimension whose outermost factor is the position, or -1 if the tensor keeps its shape.
  int64_t dimension = -1;
  /// Null, or the `order` of the `gpt.sort_choices` that sorted or counted the tensor's rows. Such
  /// a tensor holds what sorting only the chosen positions gives.
  mlir::Value order = nullptr;

  bool isWhole() const { return dimension < 0 && !order; }
  bool operator==(const Cut &) const = default;
};

/// A way to run an op: from these parts of its operands, it computes these parts of its results.
struct OpCuts {
  llvm::SmallVector<Cut, 4> operands, results;

  bool operator==(const OpCuts &) const = default;
};

/// Works backwards from the logits. Only attention and recurrent ops may read other positions than
/// they write. A tensor that does not depend on the tokens needs no such rule, since it can be
/// computed whole.
class PositionCuts {
public:
  PositionCuts(mlir::Block &entry, int64_t sequence);

  /// The op that mixes positions, or null if there is none.
  mlir::Operation *getObstacle() const { return obstacle; }
  /// The ways in which `op` must run. If none of them gives a part that a user needs, one gives the
  /// whole result, and the part is a range of its rows.
  llvm::ArrayRef<OpCuts> of(mlir::Operation *op) const;

  /// Whether `op` picks the row at the input `position`.
  static bool picksPosition(mlir::Operation *op);

private:
  bool require(mlir::Operation *op, const OpCuts &cuts);
  bool provide(mlir::OpResult result, Cut cut);
  std::optional<OpCuts> findCuts(mlir::OpResult result, Cut cut) const;

  int64_t sequence;
  llvm::DenseSet<mlir::Value> ofTokens; ///< The values that depend on the sequence's tokens.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Cut, 1>> needed;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<OpCuts, 1>> ways;
  mlir::Operation *obstacle = nullptr;
};

} // namespace gptc
