// Counts a forward graph's parameters and FLOPs.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gptc {

/// The counts are doubles so that an absurd model is refused instead of overflowing. They are exact
/// for any that fits in memory.
struct Workload {
  double parameters = 0, frozenParameters = 0, quantizedParameters = 0;
  double expertParameters = 0;
  int64_t layers = 0;
  /// The layers that have a backward pass. A teacher's have none, nor do frozen lowest ones.
  int64_t trainedLayers = 0;
  /// What divides every layer's number of experts, and the most that a token takes; 0 without any.
  int64_t experts = 0, choices = 0;
  /// Forward and backward FLOPs per token: 6 for each parameter that the token uses (embedding
  /// lookups are free), and fewer where a gradient is not needed.
  double parameterFlops = 0;
  /// Forward and backward FLOPs per token in products of two activations: those that the mask
  /// leaves, and all of them.
  double attentionFlops = 0, fullAttentionFlops = 0;
};

/// `module` holds a forward graph that has been through `buildParameterPasses`.
Workload measureWorkload(mlir::ModuleOp module);

} // namespace gptc
