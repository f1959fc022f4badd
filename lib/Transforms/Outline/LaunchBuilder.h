// Appends launches to an entry point.
#pragma once

#include "KernelTable.h"

namespace gptc {

class LaunchBuilder {
public:
  /// Launches go before `body`'s terminator.
  LaunchBuilder(mlir::Block &body, const mlir::SymbolTable &symbols, KernelTable &kernels)
      : builder(body.getTerminator()), placement(body, builder, symbols), kernels(kernels) {}

  /// Names the op that the next launches stand for.
  void beginOp(mlir::Operation *op) { current = op; }
  mlir::Location location() const { return current->getLoc(); }

  void launch(PendingLaunch pending);
  void copy(const Place &from, const Place &to);
  /// Gives a transient state its zeros, unless something has been put in it.
  void clearIfUnset(llvm::StringRef state);
  /// A copy of `value` with nothing between its elements.
  Place densify(mlir::Value value);

  /// Whether an error has been reported.
  bool hasFailed() const { return failed; }

  mlir::OpBuilder builder;
  Placement placement;

private:
  KernelTable &kernels;
  mlir::Operation *current = nullptr;
  bool failed = false;
};

/// Launches `op` if a library implements it. `into`, if there is one, takes its result.
mlir::LogicalResult launchLibraryCall(mlir::Operation *op, gpt::AccumulateOp into,
                                      LaunchBuilder &launches);

} // namespace gptc
