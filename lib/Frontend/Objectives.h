// Replaces a forward graph's loss with another objective's. Failures throw `InputError`.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/config/CompileConfig.h"

namespace gptc {

/// The sum of `objective` over the preference pairs of the batch.
void addPairLoss(mlir::func::FuncOp forward, gpt::ObjectiveOp objective, CompileConfig config);
/// What a `gpt.objective` may list as its `inputs`.
llvm::ArrayRef<llvm::StringRef> objectiveInputs();

/// Adds the model of `distill.teacher`, frozen, and mixes the divergence from it into the loss.
void addTeacher(mlir::func::FuncOp forward, CompileConfig config);

/// Makes the graph compute in training what it does in evaluation.
void removeDropout(mlir::func::FuncOp forward);

} // namespace gptc
