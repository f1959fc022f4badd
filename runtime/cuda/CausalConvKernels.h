// The device code of the causal convolution. A thread walks along some rows of one channel, with
// the last few elements in registers, so it loads each element once.
#pragma once

#include "runtime/cuda/Recurrent.h"
#include "runtime/cuda/Vector.h"

namespace gptc::cuda::conv {

/// The thread's channel, which may lie past the last, and its rows [first, end).
struct Part {
  GPTC_DEVICE explicit Part(const CausalConvOperands &operands) {
    const int64_t strips = (operands.shape.channels + convThreads - 1) / convThreads;
    const int64_t step = convPartRows(operands.shape);
    index = blockIdx.x / strips;
    channel = blockIdx.x % strips * convThreads + threadIdx.x;
    first = index * step;
    end = first + step < operands.rows ? first + step : operands.rows;
  }

  int64_t index, channel, first, end;
};

GPTC_DEVICE int tokensBefore(const CausalConvOperands &operands, int64_t row) {
  const int token = static_cast<int>(row) % static_cast<int>(operands.shape.sequence);
  return operands.boundaries.tokensBefore(row, token);
}

/// The latest elements of a walk, the newest first.
template <int Taps>
struct Window {
  GPTC_DEVICE void push(float element, bool forgets) {
    GPTC_UNROLL
    for (int lag = Taps - 1; lag > 0; --lag)
      at[lag] = forgets ? 0 : at[lag - 1];
    at[0] = element;
  }

  GPTC_DEVICE float dot(const Window &other) const {
    float sum = 0;
    GPTC_UNROLL
    for (int lag = 0; lag < Taps; ++lag)
      sum += at[lag] * other.at[lag];
    return sum;
  }

  float at[Taps] = {};
};

template <int Taps, typename T>
GPTC_DEVICE Window<Taps> weightsOf(const CausalConvOperands &operands, int64_t channel) {
  Window<Taps> weights;
  GPTC_UNROLL
  for (int tap = 0; tap < Taps; ++tap)
    weights.push(loadScalar(static_cast<const T *>(operands.second) + channel * Taps + tap), false);
  return weights;
}

/// Calls `visit(row, window)` with the elements of `x` that each row of Y depends on.
template <int Taps, typename T, typename Visit>
GPTC_DEVICE void walkForward(const CausalConvOperands &operands, const Part &part, const void *x,
                             const Visit &visit) {
  const CausalConvShape &shape = operands.shape;
  const T *column = static_cast<const T *>(x) + part.channel;
  Window<Taps> window;
  const int before = tokensBefore(operands, part.first);
  for (int lag = before < Taps ? before : Taps - 1; lag > 0; --lag)
    window.push(loadScalar(shape.cached ? static_cast<const T *>(operands.cache) +
                                              (Taps - lag) * shape.channels + part.channel
                                        : column + (part.first - lag) * shape.strideX),
                false);
  GPTC_UNROLL_BY(4)
  for (int64_t row = part.first; row < part.end; ++row) {
    window.push(loadScalar(column + row * shape.strideX), tokensBefore(operands, row) == 0);
    visit(row, window);
  }
}

template <int Taps, typename T>
__global__ void __launch_bounds__(convThreads, 1) convolve(CausalConvOperands operands) {
  const CausalConvShape &shape = operands.shape;
  const Part part(operands);
  if (part.channel >= shape.channels)
    return;
  const Window<Taps> weights = weightsOf<Taps, T>(operands, part.channel);
  const int64_t cachedRow = shape.cached ? *operands.boundaries.count - 1 : -1;
  walkForward<Taps, T>(operands, part, operands.first, [&](int64_t row, const Window<Taps> &x) {
    storeGlobal(static_cast<T *>(operands.result) + row * shape.strideY + part.channel,
                narrow<T>(x.dot(weights)));
    if (row != cachedRow)
      return;
    GPTC_UNROLL
    for (int lag = 0; lag < Taps; ++lag)
      storeGlobal(static_cast<T *>(operands.cache) + (Taps - 1 - lag) * shape.channels +
                      part.channel,
                  narrow<T>(x.at[lag]));
  });
}

/// Walks backwards, from the last row that depends on the part.
template <int Taps, typename T>
__global__ void __launch_bounds__(convThreads, 1) convolveGradient(CausalConvOperands operands) {
  const CausalConvShape &shape = operands.shape;
  const Part part(operands);
  if (part.channel >= shape.channels)
    return;
  const Window<Taps> weights = weightsOf<Taps, T>(operands, part.channel);
  const T *gradY = static_cast<const T *>(operands.first) + part.channel;
  Window<Taps> window;
  bool endsDocument = false;
  const int64_t end = part.end + Taps - 1 < operands.rows ? part.end + Taps - 1 : operands.rows;
  GPTC_UNROLL_BY(4)
  for (int64_t row = end - 1; row >= part.first; --row) {
    window.push(loadScalar(gradY + row * shape.strideY), endsDocument);
    endsDocument = tokensBefore(operands, row) == 0;
    if (row < part.end)
      storeGlobal(static_cast<T *>(operands.result) + row * shape.strideX + part.channel,
                  narrow<T>(window.dot(weights)));
  }
}

template <int Taps, typename T>
__global__ void __launch_bounds__(convThreads, 1) sumWeightGradient(CausalConvOperands operands) {
  const CausalConvShape &shape = operands.shape;
  const Part part(operands);
  if (part.channel >= shape.channels)
    return;
  float sums[Taps] = {};
  walkForward<Taps, T>(operands, part, operands.second, [&](int64_t row, const Window<Taps> &x) {
    const float gradient =
        loadScalar(static_cast<const T *>(operands.first) + row * shape.strideY + part.channel);
    GPTC_UNROLL
    for (int lag = 0; lag < Taps; ++lag)
      sums[lag] += gradient * x.at[lag];
  });
  GPTC_UNROLL
  for (int lag = 0; lag < Taps; ++lag)
    storeGlobal(operands.workspace + (part.index * Taps + lag) * shape.channels + part.channel,
                sums[lag]);
}

template <int Taps>
__global__ void __launch_bounds__(convThreads, 1) addParts(CausalConvOperands operands) {
  const int64_t channels = operands.shape.channels, channel = Part(operands).channel;
  if (channel >= channels)
    return;
  float sums[Taps] = {};
  for (int64_t part = 0; part * CausalConvShape::partRows < operands.rows; ++part) {
    GPTC_UNROLL
    for (int lag = 0; lag < Taps; ++lag)
      sums[lag] += loadScalar(operands.workspace + (part * Taps + lag) * channels + channel);
  }
  GPTC_UNROLL
  for (int lag = 0; lag < Taps; ++lag)
    storeGlobal(static_cast<float *>(operands.result) + channel * Taps + Taps - 1 - lag, sums[lag]);
}

} // namespace gptc::cuda::conv

namespace gptc::cuda {

template <int Taps, typename T = float>
std::unique_ptr<Kernel> makeCausalConv(Device &device, const CausalConvShape &shape) {
  return createCausalConv(device, shape,
                          shape.weightGradient  ? kernelEntry<conv::sumWeightGradient<Taps, T>>()
                          : shape.inputGradient ? kernelEntry<conv::convolveGradient<Taps, T>>()
                                                : kernelEntry<conv::convolve<Taps, T>>(),
                          kernelEntry<conv::addParts<Taps>>());
}

} // namespace gptc::cuda
