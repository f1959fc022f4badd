// Reads a forward graph that a user wrote.
#pragma once

#include "gptc/Frontend/Frontend.h"

namespace gptc {

/// Throws `InputError`, at the user's line.
mlir::OwningOpRef<mlir::ModuleOp> readGraph(mlir::MLIRContext &context, CompileConfig config);

/// Checks what a forward graph must satisfy beyond its ops' own constraints, and reports the first
/// fault as an error.
mlir::LogicalResult checkGraphRules(mlir::ModuleOp module);

/// Parses and verifies any of the configuration's graphs. Throws `InputError` with the first error
/// that the parser or `check` reports.
mlir::OwningOpRef<mlir::ModuleOp>
parseGraph(mlir::MLIRContext &context, CompileConfig config, const std::string &source,
           const std::string &file, llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> check);

/// Refuses an attribute that the op does not have, or that only passes set.
mlir::LogicalResult checkAttributes(mlir::Operation *op);

} // namespace gptc
