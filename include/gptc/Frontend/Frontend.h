// Turns a model's configuration into a forward graph. Nothing after this knows a model family.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/config/CompileConfig.h"

#include <map>

namespace gptc {

/// The module with the model's parameters and `@forward`. `model.vocab_size` must be resolved.
/// Throws `InputError` for a faulty `model.graph`.
mlir::OwningOpRef<mlir::ModuleOp> buildForwardGraph(mlir::MLIRContext &context,
                                                    CompileConfig config);

struct GraphSizes {
  int64_t vocabulary, width;
};

/// Checks `model.graph`, and that the keys agree with the sizes that it has. Throws `InputError`.
GraphSizes measureGraph(CompileConfig config);

/// The forward graph as text for a person to edit, which `model.graph` and `gptc-opt` read.
std::string printForwardGraph(CompileConfig config);

/// "model.mlir:12: ", if `location` is a line of `model.graph`.
std::string lineOf(mlir::Location location);

/// The message with its notes, each after its place in `model.graph` and before that line's text.
std::string describeDiagnostic(const mlir::Diagnostic &diagnostic, CompileConfig config);

/// Every tensor that a weights file for the model must hold, with its shape there. A tied head is
/// not among them. `model.vocab_size` must be resolved.
std::map<std::string, std::vector<int64_t>> externalShapes(CompileConfig config);

} // namespace gptc
