// Opens the GPU, for code that should not pay for NVIDIA's library headers.
#pragma once

#include "runtime/train/Device.h"

namespace gptc::cuda {

/// The first visible GPU. Throws `RunError` if there is none, or no driver for it.
std::unique_ptr<Device> openGpu();

} // namespace gptc::cuda
