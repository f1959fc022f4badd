// Turns a model's configuration into a forward graph. Nothing after this knows a model family.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/Config.h"

namespace gptc {

/// The module with the model's parameters and `@forward`. `model.vocab_size` must be resolved.
mlir::OwningOpRef<mlir::ModuleOp> buildForwardGraph(mlir::MLIRContext &context,
                                                    const Config &config);

} // namespace gptc
