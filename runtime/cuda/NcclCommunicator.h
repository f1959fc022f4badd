// Runs collectives through NCCL, on side streams that overlap the compute stream.
#pragma once

#include "runtime/core/Communicator.h"
#include "runtime/core/Device.h"
#include "runtime/cuda/Entry.h"
#include "runtime/job/Job.h"

namespace gptc::cuda {

/// Kernels that time an interval: `start` subtracts the GPU's clock from a counter and `stop` adds
/// it. Events would not do: in a graph they record no time, and the next replay would overwrite
/// them.
struct StopwatchKernels {
  KernelEntry<int64_t *> start, stop;
};

/// Every rank calls this. The device's `Recording`s (CUDA graphs) must be destroyed before the
/// returned communicator.
std::unique_ptr<Communicator> connectNccl(Device &device, Job &job, const Mesh &mesh,
                                          StopwatchKernels stopwatch);

} // namespace gptc::cuda
