// Which targets a forward graph's loss is the mean over.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gptc {

/// The targets of the loss's cross-entropies, if the graph makes its own, of which some may be
/// negative. None if a cross-entropy takes the batch's as they are, which the host can count.
/// Fails, with an error, if they cannot be known before the step.
llvm::FailureOr<llvm::SmallVector<mlir::Value>> findOwnTargets(mlir::func::FuncOp forward);

} // namespace gptc
