// Cuts a model's layers into a pipeline's chunks.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace gptc {

/// How many of the `costs`, in order, each chunk takes, so that the stages' sums are as even as
/// they can be, and after that the chunks'. Each takes at least one, so there must be enough.
llvm::SmallVector<int64_t> balanceChunks(llvm::ArrayRef<double> costs, int stages, int chunks);

} // namespace gptc
