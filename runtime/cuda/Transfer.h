// The factory that generated programs call for copies between the GPU and pinned host memory.
#pragma once

#include "runtime/core/Program.h"

namespace gptc::cuda {

/// `queue` is `ToHost` or `ToDevice`. The device must have an offloader.
std::unique_ptr<Kernel> makeTransfer(Device &device, OffloadQueue queue);

} // namespace gptc::cuda
