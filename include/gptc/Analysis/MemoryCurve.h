// Live scratch memory over time: a lower bound for any packing.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <vector>

namespace gptc {

/// The live scratch bytes on the host or the device during each launch of `entry`.
std::vector<int64_t> liveScratch(mlir::Block &entry, bool host);
/// The peak of live scratch bytes on the device, over all entry points.
int64_t peakLiveScratch(mlir::ModuleOp program);

} // namespace gptc
