// What a generated CUDA program includes for its host kernels, which are written in the CPU's
// vocabulary. nvcc's front end fails on its vector extensions, so only a host compiler reads this.
#pragma once

#include "runtime/cpu/Rows.h"
#include "runtime/cuda/HostKernel.h"

namespace gptc::cpu {

template <auto Function, typename KernelTeam>
std::unique_ptr<Kernel> makeHostKernel(Device &device, std::initializer_list<RowSum> sums) {
  return cuda::createHostKernel(device, rowFunctionOf<Function, KernelTeam>(),
                                {sums.begin(), sums.size()});
}

} // namespace gptc::cpu
