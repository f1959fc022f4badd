// Splits an attention launch into library calls that each fit in the planned workspace.
#pragma once

#include "runtime/cuda/LibraryAttention.h"

namespace gptc::cuda {

/// Makes a kernel for launches of exactly `rows` rows. Throws, with the reason, if the library
/// rejects the shape or even the smallest call needs too much workspace.
std::unique_ptr<Kernel> makeSplitAttention(Device &device, const AttentionShape &shape,
                                           int64_t rows, MakeLibraryAttention makeLibrary);

} // namespace gptc::cuda
