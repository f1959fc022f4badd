// The device code of the start-up trial.
#pragma once

#include "runtime/cuda/TrialOperands.h"
#include "runtime/cuda/Vector.h"
#include "support/base/Random.h"

namespace gptc::cuda {

/// Calls `visit` with the address of each of this thread's elements, and a pseudo-random number in
/// [-1, 1).
template <typename Visit>
GPTC_DEVICE void visitElements(const TrialArguments &arguments, Visit visit) {
  const TrialMatrix &matrix = arguments.matrix;
  const int64_t first = blockIdx.x * arguments.perBlock,
                left = matrix.rows * matrix.columns - first;
  const int64_t end = first + (left < arguments.perBlock ? left : arguments.perBlock);
  const uint64_t key = mix64(arguments.seed + 1);
  for (int64_t i = first + threadIdx.x; i < end; i += TrialArguments::threads) {
    const int64_t offset = i / matrix.columns * matrix.stride + i % matrix.columns;
    const float draw = static_cast<float>(mix64(key + i) >> 40) * 0x1p-23F - 1;
    if (matrix.type == ElementType::BF16)
      visit(static_cast<BFloat16 *>(matrix.data) + offset, draw);
    else if (matrix.type == ElementType::F16)
      visit(static_cast<Float16 *>(matrix.data) + offset, draw);
    else if (matrix.type == ElementType::E4M3 || matrix.type == ElementType::E5M2)
      visit(static_cast<uint8_t *>(matrix.data) + offset, draw);
    else if (matrix.type == ElementType::I32)
      visit(static_cast<int32_t *>(matrix.data) + offset, draw);
    else
      visit(static_cast<float *>(matrix.data) + offset, draw);
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads) fillOperand(TrialArguments arguments) {
  visitElements(arguments, [&]<typename Stored>(Stored *element, float draw) {
    const float value = draw * arguments.matrix.spread;
    if constexpr (sizeof(Stored) == 1)
      storeGlobal(element, static_cast<uint8_t>(packFloat8s(arguments.matrix.type, value, 0)));
    else
      storeVector(element, Vector<float, 1>{std::is_integral_v<Stored> ? fabsf(value) : value});
  });
}

template <int Threads>
__global__ void __launch_bounds__(Threads) sumUpResult(TrialArguments arguments) {
  Checksum sums{0, 0};
  visitElements(arguments, [&](const auto *element, float draw) {
    float value = 0; // No result is FP8.
    if constexpr (sizeof(*element) > 1)
      value = loadScalar(element);
    // Unless NaN marks what was not written, it may be the right result for random operands.
    if (const float spread = arguments.matrix.spread; spread == spread && value * 0 != 0)
      value = spread;
    sums.signedSum += draw < 0 ? -value : value;
    sums.squares += value * value;
  });
  storeGlobal(arguments.checksums + blockIdx.x * Threads + threadIdx.x, sums);
}

inline TrialKernels trialKernels() {
  return {kernelEntry<fillOperand<TrialArguments::threads>>(),
          kernelEntry<sumUpResult<TrialArguments::threads>>()};
}

} // namespace gptc::cuda
