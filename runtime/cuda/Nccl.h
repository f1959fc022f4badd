// What a generated program for several GPUs includes after Kernels.h.
#pragma once

#include "runtime/cuda/NcclCommunicator.h"
#include "runtime/cuda/Platform.h"
#include "runtime/job/Fabric.h"

namespace gptc::cuda {

template <int Sign>
__global__ void addTime(int64_t *nanoseconds) {
  *nanoseconds += Sign * clockNanoseconds();
}

inline std::unique_ptr<Communicator> connect(Device &device, Job &job, const Mesh &mesh) {
  return connectNccl(device, job, mesh, {kernelEntry<addTime<-1>>(), kernelEntry<addTime<1>>()});
}

inline constexpr Fabric fabric{Fabric::Library::Nccl, connect};

} // namespace gptc::cuda
