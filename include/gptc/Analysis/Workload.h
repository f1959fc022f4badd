// Counts a forward graph's parameters and FLOPs.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gptc {

/// The counts are doubles so that an absurd model is refused instead of overflowing. They are exact
/// for any that fits in memory.
struct Workload {
  double parameters = 0, frozenParameters = 0;
  /// Forward and backward, for one token: 6 for each parameter that it meets, unless that is only
  /// looked up, and less where a gradient is not needed.
  double parameterFlops = 0;
  /// The same for products of activations, without the causal mask.
  double attentionFlops = 0;
};

/// `module` holds a forward graph that has only been unrolled and frozen.
Workload measureWorkload(mlir::ModuleOp module);

} // namespace gptc
