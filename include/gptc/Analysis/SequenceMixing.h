// Finds out whether an unrolled forward graph trains the same with any micro-batch.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gptc {

/// The ops that the loss, or a metric with a weight, depends on.
llvm::DenseSet<mlir::Operation *> findTrainedOn(mlir::ModuleOp module);

/// The first op through which one sequence of a micro-batch changes another's gradient, or null.
mlir::Operation *findSequenceMixing(mlir::ModuleOp module);

} // namespace gptc
