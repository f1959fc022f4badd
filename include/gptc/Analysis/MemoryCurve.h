// How much scratch memory is in use over time, which no packing can go below.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <vector>

namespace gptc {

/// The bytes on one side of the link during each launch of `entry`.
std::vector<int64_t> liveScratch(mlir::Block &entry, bool host);
/// The most on the device, over all entry points.
int64_t peakLiveScratch(mlir::ModuleOp program);

} // namespace gptc
