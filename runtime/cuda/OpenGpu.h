// Declares `openGpu` without including NVIDIA's library headers, which are slow to compile.
#pragma once

#include "runtime/cuda/TrialOperands.h"

namespace gptc::cuda {

/// Opens GPU number `localRank`, or the only GPU that the process sees. Throws `RunError` if there
/// is no such GPU or no driver. Only the start-up trial needs `trialKernels`.
std::unique_ptr<Device> openGpu(int localRank = 0, TrialKernels trialKernels = {});

} // namespace gptc::cuda
