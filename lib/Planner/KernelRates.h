// The FLOPs a second that the cost model expects of each kind of kernel.
#pragma once

#include "gptc/Planner/Hardware.h"
#include "mlir/IR/Operation.h"

namespace gptc {

/// Of the FLOPs that the kernel's `getWork` counts.
double expectedFlopRate(mlir::Operation *kernel, const Hardware &hardware);

} // namespace gptc
