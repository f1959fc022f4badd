// Which targets a forward graph's loss is the mean over.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gptc {

/// Returns the targets of the loss's cross-entropies if the graph computes them; some may be
/// negative. Returns an empty list if a cross-entropy uses the batch's targets unchanged, since the
/// host can count those. Reports an error if the targets cannot be computed before the step.
llvm::FailureOr<llvm::SmallVector<mlir::Value>> findOwnTargets(mlir::func::FuncOp forward);

} // namespace gptc
