// Reverse-mode differentiation of a run of ops. There is no tape: a gradient op simply uses the
// forward values that it needs, which keeps them alive.
#pragma once

#include "gptc/Dialect/Gpt/Origin.h"

#include <functional>

namespace gptc {

class Backpropagation {
public:
  /// Receives each contribution to a leaf's gradient. `fresh` means it was just built for that
  /// leaf.
  using Sink = std::function<void(mlir::Value leaf, mlir::Value gradient, bool fresh)>;

  /// The backward ops go before `end`, which is where `builder` must stand.
  Backpropagation(gpt::OriginBuilder &builder, mlir::Operation *end, Sink sink)
      : builder(builder), end(end), sink(std::move(sink)) {}

  /// Asks for a value's gradient.
  void addLeaf(mlir::Value leaf);
  /// The ops from `first` up to the end that depend on a leaf.
  llvm::SmallVector<mlir::Operation *> findActiveOps(mlir::Operation *first);
  bool isActive(mlir::Value value) const { return active.contains(value); }
  /// Adds `gradient` to that of `value`.
  void contribute(mlir::Value value, mlir::Value gradient, bool fresh = false);
  /// Differentiates `ops` in reverse order. Reports an error on failure.
  mlir::LogicalResult run(llvm::ArrayRef<mlir::Operation *> ops);

private:
  mlir::LogicalResult differentiate(mlir::Operation *op);
  mlir::LogicalResult differentiateDecomposition(gpt::Decomposable op,
                                                 llvm::ArrayRef<mlir::Value> ofResults);

  gpt::OriginBuilder &builder;
  mlir::Operation *end;
  Sink sink;
  llvm::DenseSet<mlir::Value> leaves, active;
  llvm::DenseMap<mlir::Value, mlir::Value> gradients;
};

} // namespace gptc
