// The optimizer of a module. Clipping, skipped steps, sharding, offloading and checkpoints are
// common to all, and know an optimizer only by its `gpt.optimizer`.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc {

/// AdamW, as the text of an `optimizer.graph`.
llvm::StringRef adamWGraph();

/// The module's optimizer. A module that has none gets AdamW.
gpt::OptimizerOp optimizerOf(mlir::ModuleOp module);

} // namespace gptc
