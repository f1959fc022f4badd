// Turns a model's configuration into a forward graph. Nothing after this knows a model family.
#pragma once

#include "gptc/Frontend/NamedSizes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/config/CompileConfig.h"

#include <map>

namespace gptc {

/// The module with the model's parameters and `@forward`. `model.vocab_size` must be resolved.
/// Throws `InputError` for a faulty `model.graph`.
mlir::OwningOpRef<mlir::ModuleOp> buildForwardGraph(mlir::MLIRContext &context,
                                                    CompileConfig config);

/// The forward graph with the loss of `train.objective`, and with the optimizer of
/// `optimizer.graph` if there is one. This is what the passes take. Throws `InputError`.
mlir::OwningOpRef<mlir::ModuleOp> buildTrainingGraph(mlir::MLIRContext &context,
                                                     CompileConfig config);

/// DPO, as the text of an `objective.graph`.
llvm::StringRef dpoGraph();

/// `model.graph`, with the configuration's sizes. Throws `InputError`.
SizedGraph sizeGraph(CompileConfig config);

struct GraphSizes {
  int64_t vocabulary, width;
};

/// Validates `model.graph`, checks the configured sizes against it, and returns its sizes. Throws
/// `InputError`.
GraphSizes measureGraph(CompileConfig config);

/// A family's forward graph as text for a person to edit, which `model.graph` and `gptc-opt` read.
std::string printForwardGraph(CompileConfig config);

/// "model.mlir:12: ", if `location` is a line of a graph's file.
std::string lineOf(mlir::Location location);

/// Formats a diagnostic and its notes, each with its position and source line in a graph's file.
std::string describeDiagnostic(const mlir::Diagnostic &diagnostic, CompileConfig config);

/// The fewest first layers of a family's model that include a layer of each kind.
int64_t layersWithEveryKind(CompileConfig config);

/// The name and stored shape of every tensor that a weights file for the model must hold. A tied
/// head is not included. `model.vocab_size` must be resolved.
std::map<std::string, std::vector<int64_t>> externalShapes(CompileConfig config);

} // namespace gptc
