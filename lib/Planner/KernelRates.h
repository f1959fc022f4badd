// The FLOPs a second that the cost model expects of each kind of kernel.
#pragma once

#include "gptc/Planner/Hardware.h"
#include "mlir/IR/Operation.h"

namespace gptc {

/// The expected FLOPs per second, counting FLOPs as the kernel's `getWork` does.
double expectedFlopRate(mlir::Operation *kernel, const Hardware &hardware);

} // namespace gptc
