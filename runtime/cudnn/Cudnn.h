// cuDNN's fused attention. The library is opened at run time, so an executable also runs without
// it.
#pragma once

#include "runtime/cuda/LibraryAttention.h"

namespace gptc::cuda {

/// A `MakeLibraryAttention`.
std::unique_ptr<LibraryKernel> makeCudnnAttention(Device &device, const AttentionShape &shape,
                                                  int64_t sequences);

} // namespace gptc::cuda
