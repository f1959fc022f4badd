// cuDNN's fused attention. The library is opened at run time, so an executable also runs without
// it.
#pragma once

#include "runtime/cuda/LibraryAttention.h"

namespace gptc::cuda {

/// Returns the known bug that rules out this shape on cuDNN `version` (such as 91900), or null.
const char *knownCudnnFault(const AttentionShape &shape, size_t version);

/// The cuDNN implementation of `MakeLibraryAttention`.
std::unique_ptr<LibraryKernel> makeCudnnAttention(Device &device, const AttentionShape &shape,
                                                  int64_t sequences);

} // namespace gptc::cuda
