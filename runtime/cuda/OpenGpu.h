// Opens the GPU, for code that should not pay for NVIDIA's library headers.
#pragma once

#include "runtime/cuda/TrialOperands.h"

namespace gptc::cuda {

/// The GPU of a machine's rank, or the only one that the process sees. Throws `RunError` if there
/// is none, or no driver for it. Only a trial needs `trialKernels`.
std::unique_ptr<Device> openGpu(int localRank = 0, TrialKernels trialKernels = {});

} // namespace gptc::cuda
