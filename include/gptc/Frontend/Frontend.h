// Turns a model's configuration into a forward graph. Nothing after this knows a model family.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/config/Config.h"

#include <map>

namespace gptc {

/// The module with the model's parameters and `@forward`. `model.vocab_size` must be resolved.
/// Throws `InputError` for a faulty `model.graph`.
mlir::OwningOpRef<mlir::ModuleOp> buildForwardGraph(mlir::MLIRContext &context,
                                                    const Config &config);

/// Checks `model.graph`, if there is one, and fills in the keys that follow from it. Throws
/// `InputError`.
void resolveGraph(Config &config);

/// The forward graph as text for a person to edit, which `model.graph` and `gptc-opt` read.
std::string printForwardGraph(const Config &config);

/// "model.mlir:12: ", if `location` is a line of `model.graph`.
std::string lineOf(mlir::Location location);

/// The message with its notes, each after its place in `model.graph` and before that line's text.
std::string describeDiagnostic(const mlir::Diagnostic &diagnostic, const Config &config);

/// Every tensor that a weights file for the model must hold, with its shape there. A tied head is
/// not among them. `model.vocab_size` must be resolved.
std::map<std::string, std::vector<int64_t>> externalShapes(const Config &config);

} // namespace gptc
