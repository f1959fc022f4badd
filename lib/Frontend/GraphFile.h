// Reads a forward graph that a user wrote.
#pragma once

#include "gptc/Frontend/Frontend.h"

namespace gptc {

/// Throws `InputError`, at the user's line.
mlir::OwningOpRef<mlir::ModuleOp> readGraph(mlir::MLIRContext &context, CompileConfig config);

/// Checks what a forward graph must satisfy beyond its ops' own constraints, and reports the first
/// fault as an error.
mlir::LogicalResult checkGraphRules(mlir::ModuleOp module);

} // namespace gptc
