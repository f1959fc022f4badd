// Decides which matrices get LoRA's adapters, and which parameters stay trained beside them.
#pragma once

#include "gptc/Transforms/Passes.h"

namespace gptc {

/// A matrix that gets adapters.
struct AdaptedMatrix {
  gpt::StateOp weight;
  llvm::SmallVector<mlir::Operation *, 1> projections;
  /// The matrices that are stacked in the weight: one for each expert, or one.
  int64_t copies;
  /// For each file tensor that is packed in such a matrix, whether it has an adapter.
  llvm::SmallVector<bool> adapted;
};

/// Also freezes every parameter that is not in one of the modules to save. Reports an error on
/// failure.
llvm::FailureOr<llvm::SmallVector<AdaptedMatrix, 0>>
chooseAdapters(mlir::ModuleOp module, const AddAdaptersOptions &options);

} // namespace gptc
