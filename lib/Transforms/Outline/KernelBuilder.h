// Builds generated kernels: tensors become index maps, and primitives become scalar ops.
#pragma once

#include "KernelTable.h"

namespace gptc {

/// Builds the kernel for `fusion`, and assigns its results their places.
PendingLaunch buildKernel(gpt::FusionOp fusion, Placement &placement);
PendingLaunch buildCopy(const Place &from, const Place &to, mlir::Location location);
PendingLaunch buildFill(double value, const Place &to, mlir::Location location);

} // namespace gptc
