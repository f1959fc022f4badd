// Collectives through NCCL, on a stream beside the device's own.
#pragma once

#include "runtime/core/Communicator.h"
#include "runtime/core/Device.h"
#include "runtime/cuda/Entry.h"
#include "runtime/job/Job.h"

namespace gptc::cuda {

/// Kernels that take the GPU's time from a counter, and add it. A graph's events keep no time, and
/// would be overwritten by its next replay.
struct StopwatchKernels {
  KernelEntry<int64_t *> start, stop;
};

/// Every rank calls this. The device's recordings must be destroyed before the result.
std::unique_ptr<Communicator> connectNccl(Device &device, Job &job, const Mesh &mesh,
                                          StopwatchKernels stopwatch);

} // namespace gptc::cuda
