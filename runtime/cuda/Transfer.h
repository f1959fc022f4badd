// Copies between the GPU and pinned memory, as a generated program names them.
#pragma once

#include "runtime/core/Program.h"

namespace gptc::cuda {

/// `queue` is `ToHost` or `ToDevice`. The device must have an offloader.
std::unique_ptr<Kernel> makeTransfer(Device &device, OffloadQueue queue);

} // namespace gptc::cuda
