// Counts a forward graph's parameters and FLOPs.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gptc {

/// The counts are doubles so that an absurd model is refused instead of overflowing. They are exact
/// for any that fits in memory.
struct Workload {
  double parameters = 0;
  /// Forward and backward, for one token: 6 for each parameter, unless it is only looked up.
  double parameterFlops = 0;
  /// The same for products of activations, without the causal mask.
  double attentionFlops = 0;
};

/// `module` holds a forward graph that no pass has changed.
Workload measureWorkload(mlir::ModuleOp module);

} // namespace gptc
