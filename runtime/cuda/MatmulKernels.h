// The only device code of a GEMM: the bias addition, for when cuBLASLt cannot fuse it.
#pragma once

#include "runtime/cuda/Matmul.h"
#include "runtime/cuda/Vector.h"

#include <cassert>

namespace gptc::cuda {

template <typename T>
__global__ void __launch_bounds__(AddBiasArguments::threads) addBias(AddBiasArguments arguments) {
  T *row = static_cast<T *>(arguments.matrix) + blockIdx.x * arguments.stride;
  const auto *bias = static_cast<const T *>(arguments.bias);
  for (int64_t column = threadIdx.x; column < arguments.columns;
       column += AddBiasArguments::threads)
    storeVector(row + column, loadVector<1>(row + column) + loadVector<1>(bias + column));
}

template <typename Output = float>
std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  assert(shape.output == elementTypeOf<Output>);
  return createMatmul(device, shape, kernelEntry<addBias<Output>>());
}

} // namespace gptc::cuda
