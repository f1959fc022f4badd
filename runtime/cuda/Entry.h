// How host code refers to a kernel. The runtime library is plain C++ with no device code: the
// generated source instantiates the kernels and passes their entry points to the library.
#pragma once

namespace gptc::cuda {

/// What `cudaLaunchKernel` takes for a `__global__` function, with its parameter types.
template <typename... Parameters>
struct KernelEntry {
  const void *address;
};

/// Room for a kernel's parameter that only its own header can describe, such as TMA descriptors.
struct alignas(128) OperandBytes {
  unsigned char bytes[1024];
};

inline constexpr int warpThreads = 32;

} // namespace gptc::cuda
