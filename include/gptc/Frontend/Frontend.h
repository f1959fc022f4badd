// Turns a model's configuration into a forward graph. Nothing after this knows a model family.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/Config.h"

#include <map>

namespace gptc {

/// The module with the model's parameters and `@forward`. `model.vocab_size` must be resolved.
mlir::OwningOpRef<mlir::ModuleOp> buildForwardGraph(mlir::MLIRContext &context,
                                                    const Config &config);

/// Every tensor that a weights file for the model must hold, with its shape there. A tied head is
/// not among them. `model.vocab_size` must be resolved.
std::map<std::string, std::vector<int64_t>> externalShapes(const Config &config);

} // namespace gptc
