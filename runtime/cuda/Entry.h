// How host code names a kernel. The library is plain C++ and holds no device code: the generated
// source instantiates the kernels and hands it their entries.
#pragma once

namespace gptc::cuda {

/// What `cudaLaunchKernel` takes for a `__global__` function, with its parameter types.
template <typename... Parameters>
struct KernelEntry {
  const void *address;
};

inline constexpr int warpThreads = 32;

} // namespace gptc::cuda
