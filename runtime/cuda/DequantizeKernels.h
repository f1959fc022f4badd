// Expands packed rows of NF4 weights; see `Nf4Row`.
#pragma once

#include "runtime/cuda/Dequantize.h"
#include "runtime/cuda/Vector.h"

#include <cassert>

namespace gptc::cuda {

template <typename T, int Lanes>
__global__ void __launch_bounds__(DequantizeArguments::threads)
    dequantize(DequantizeArguments arguments) {
  static_assert(DequantizeArguments::threads == 256, "each thread makes one scale's value");
  // The 16 values are in 16 banks, so no lookup of a weight conflicts with another.
  float *scaleValues = sharedMemory<float>(), *values = scaleValues + 256;
  storeShared(scaleValues + threadIdx.x, nf4ScaleValue(static_cast<int>(threadIdx.x)));
  if (threadIdx.x == 0) {
    GPTC_UNROLL
    for (int code = 0; code < 16; ++code)
      storeShared(values + code, arguments.values[code]);
  }
  syncBlock();

  const DequantizeShape &shape = arguments.shape;
  const int64_t row = int64_t{blockIdx.x} * DequantizeArguments::rowsPerBlock + threadIdx.x / 32;
  if (row >= arguments.rows)
    return;
  const Nf4Row layout = shape.row();
  const uint32_t *words = arguments.packed + row * layout.words();
  const auto wordAt = [&](int at) { return loadAligned<uint32_t>(words + at); };
  const auto start = static_cast<int>(wordAt(0));
  T *weights = static_cast<T *>(arguments.weights) + row * shape.columns;
  GPTC_UNROLL_BY(4)
  for (int index = static_cast<int>(threadIdx.x) % 32 * Lanes; index < shape.columns;
       index += 32 * Lanes) {
    const int column = shape.first + index;
    const uint32_t word = wordAt(layout.codesAt() + column / 8);
    const float scale = layout.scaleOf(
        column, start, wordAt, [&](int at) { return bitCast<float>(wordAt(at)); },
        [&](int code) { return scaleValues[code]; });
    constexpr int stored = Lanes * sizeof(T) > 16 ? 16 / sizeof(T) : Lanes;
    GPTC_UNROLL
    for (int lane = 0; lane < Lanes; lane += stored)
      storeVector(weights + index + lane, makeVector<stored>([&](int i) {
                    return values[Nf4Row::codeIn(word, Lanes == 1 ? column : lane + i)] * scale;
                  }));
  }
}

template <typename T = float>
std::unique_ptr<Kernel> makeDequantize(Device &device, const DequantizeShape &shape) {
  assert(shape.type == elementTypeOf<T>);
  return createDequantize(device, shape, kernelEntry<dequantize<T, 1>>(),
                          kernelEntry<dequantize<T, 8>>());
}

} // namespace gptc::cuda
