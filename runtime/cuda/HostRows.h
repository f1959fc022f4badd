// What a generated CUDA program includes for its host kernels, which use the CPU kernel API of
// runtime/cpu. nvcc's front end fails on that API's vector extensions, so only the host compiler
// may read this header.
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
