// Appends launches to an entry point.
#pragma once

#include "KernelTable.h"

namespace gptc {

class LaunchBuilder {
public:
  /// Launches go before `body`'s terminator.
  LaunchBuilder(mlir::Block &body, const mlir::SymbolTable &symbols, KernelTable &kernels)
      : builder(body.getTerminator()), placement(body, builder, symbols), kernels(kernels) {}

  /// Sets the op whose location and origin the next launches take.
  void beginOp(mlir::Operation *op) { current = op; }
  mlir::Location location() const { return current->getLoc(); }

  void launch(PendingLaunch pending);
  void copy(const Place &from, const Place &to);
  /// Zero-fills a transient state if nothing has written it yet.
  void clearIfUnset(llvm::StringRef state);
  /// Copies `value` into a contiguous buffer.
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

/// Launches `op` if a library implements it. If `into` is set, the result accumulates into its
/// state.
mlir::LogicalResult launchLibraryCall(mlir::Operation *op, gpt::AccumulateOp into,
                                      LaunchBuilder &launches);

} // namespace gptc
