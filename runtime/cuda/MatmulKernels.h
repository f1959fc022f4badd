// The device code of a matrix product: only what cuBLASLt may decline to fuse.
#pragma once

#include "runtime/cuda/Matmul.h"
#include "runtime/cuda/Vector.h"

namespace gptc::cuda {

template <int Threads>
__global__ void __launch_bounds__(Threads) addBias(AddBiasArguments arguments) {
  float *row = arguments.matrix + blockIdx.x * arguments.stride;
  for (int64_t column = threadIdx.x; column < arguments.columns; column += Threads)
    row[column] += loadScalar(arguments.bias + column);
}

inline std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return createMatmul(device, shape, kernelEntry<addBias<AddBiasArguments::threads>>());
}

} // namespace gptc::cuda
