// Compares a library's attention with the generated kernel's on a small random input.
#pragma once

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/LibraryAttention.h"

namespace gptc::cuda {

/// Keeps the heads, strides and type of `shape`. Throws, with the reason, unless the two agree.
void requireSameAttention(CudaDevice &device, const AttentionShape &shape,
                          MakeGeneratedAttention makeGenerated, MakeLibraryAttention makeLibrary);

} // namespace gptc::cuda
