// cuDNN's fused attention. The library is opened at run time, so an executable also runs without
// it.
#pragma once

#include "runtime/cuda/LibraryAttention.h"

namespace gptc::cuda {

/// Why this version of cuDNN, such as 91900, must not be given this attention; null if it may.
const char *knownCudnnFault(const AttentionShape &shape, size_t version);

/// A `MakeLibraryAttention`.
std::unique_ptr<LibraryKernel> makeCudnnAttention(Device &device, const AttentionShape &shape,
                                                  int64_t sequences);

} // namespace gptc::cuda
