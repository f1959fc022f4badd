// Runs a library's attention on as much of a launch at a time as its workspace allows.
#pragma once

#include "runtime/cuda/LibraryAttention.h"

namespace gptc::cuda {

/// For launches of `rows`. Throws, with the reason, if the library refuses or nothing fits.
std::unique_ptr<Kernel> makeSplitAttention(Device &device, const AttentionShape &shape,
                                           int64_t rows, MakeLibraryAttention makeLibrary);

} // namespace gptc::cuda
