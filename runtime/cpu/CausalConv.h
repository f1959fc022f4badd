// The causal convolution and its gradients; see `CausalConvShape`. Vector lanes are channels, so
// the workspace holds the weight, or the sums of its gradient, as [lag, channel].
#pragma once

#include "runtime/cpu/RecurrentKernels.h"
#include "runtime/cpu/Rows.h"

namespace gptc::cpu {

template <int Channels, int Taps, typename Element>
class CausalConv {
public:
  static void begin(const CausalConvOperands &operands) {
    if (operands.shape.weightGradient)
      return;
    const auto *weight = static_cast<const Element *>(operands.second);
    for (int64_t channel = 0; channel < Channels; ++channel)
      for (int64_t lag = 0; lag < Taps; ++lag)
        operands.workspace[lag * Channels + channel] = loadScalar(weight + tapOf(channel, lag));
  }

  static void rows(const CausalConvOperands &operands, int64_t first, int64_t end) {
    if (operands.shape.weightGradient)
      return sumPart(operands, first, end);
    const CausalConvShape &shape = operands.shape;
    const auto *input = static_cast<const Element *>(operands.first);
    for (int64_t row = first; row < end; ++row) {
      const Element *sources[Taps];
      int lags = 0;
      if (shape.inputGradient)
        for (; lags < Taps && row + lags < operands.rows && lagsOf(operands, row + lags) > lags;
             ++lags)
          sources[lags] = input + (row + lags) * shape.strideY;
      else
        for (const int all = lagsOf(operands, row); lags < all; ++lags)
          sources[lags] = inputRow(operands, row - lags);
      Element *result = static_cast<Element *>(operands.result) +
                        row * (shape.inputGradient ? shape.strideX : shape.strideY);
      const float *weight = operands.workspace;
      sweep([&](auto lanes) {
        Floats sum{};
        for (int64_t lag = 0; lag < Taps && lag < lags; ++lag)
          sum += lanes.load(weight + lag * Channels) * lanes.load(sources[lag]);
        lanes.store(result, sum);
      });
    }
  }

  static void finish(const CausalConvOperands &operands) {
    if (operands.shape.weightGradient)
      addParts(operands);
    // A row of the cache only moves to an earlier place, which has been read by then.
    for (int64_t row = 0; operands.cache && row < Taps; ++row)
      __builtin_memmove(static_cast<Element *>(operands.cache) + row * Channels,
                        inputRow(operands, *operands.boundaries.count - Taps + row),
                        Channels * sizeof(Element));
  }

private:
  static constexpr int64_t partFloats = int64_t{Taps} * Channels;

  template <typename Body>
  GPTC_INLINE static void sweep(const Body &body) {
    Team<Channels>({}).sweep(body);
  }

  static int64_t tapOf(int64_t channel, int64_t lag) { return channel * Taps + Taps - 1 - lag; }

  /// How many rows of X, from this one back, the row of Y depends on.
  static int lagsOf(const CausalConvOperands &operands, int64_t row) {
    const auto token = static_cast<int>(row % operands.shape.sequence);
    return countUpTo(Taps, operands.boundaries.tokensBefore(row, token) + 1);
  }

  /// The rows before 0 are the cache's.
  static const Element *inputRow(const CausalConvOperands &operands, int64_t row) {
    return row < 0 ? static_cast<const Element *>(operands.cache) + (Taps + row) * Channels
                   : static_cast<const Element *>(operands.first) + row * operands.shape.strideX;
  }

  static void sumPart(const CausalConvOperands &operands, int64_t first, int64_t end) {
    float *sums = operands.workspace + first / CausalConvShape::partRows * partFloats;
    __builtin_memset(sums, 0, partFloats * sizeof(float));
    const int64_t stride = operands.shape.strideX;
    for (int64_t row = first; row < end; ++row) {
      const auto *gradY =
          static_cast<const Element *>(operands.first) + row * operands.shape.strideY;
      const auto *x = static_cast<const Element *>(operands.second) + row * stride;
      const int lags = lagsOf(operands, row);
      sweep([&](auto lanes) {
        const Floats gradient = lanes.load(gradY);
        for (int64_t lag = 0; lag < Taps && lag < lags; ++lag) {
          float *sum = sums + lag * Channels;
          lanes.store(sum, lanes.load(sum) + gradient * lanes.load(x - lag * stride));
        }
      });
    }
  }

  static void addParts(const CausalConvOperands &operands) {
    float *sums = operands.workspace;
    for (int64_t part = 1; part < ceilDiv(operands.rows, CausalConvShape::partRows); ++part)
      Team<partFloats>({}).sweep([&](auto lanes) {
        lanes.store(sums, lanes.load(sums) + lanes.load(sums + part * partFloats));
      });
    for (int64_t channel = 0; channel < Channels; ++channel)
      for (int64_t lag = 0; lag < Taps; ++lag)
        static_cast<float *>(operands.result)[tapOf(channel, lag)] = sums[lag * Channels + channel];
  }
};

template <int Channels, int Taps, typename Element = float>
std::unique_ptr<Kernel> makeCausalConv(Device &device, const CausalConvShape &shape) {
  using Conv = CausalConv<Channels, Taps, Element>;
  return makeCausalConv(device, shape, {Conv::rows, Conv::begin, Conv::finish});
}

} // namespace gptc::cpu
