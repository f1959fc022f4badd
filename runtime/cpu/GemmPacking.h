// Copies a GEMM's operands into the order in which the micro-kernel reads them. Packed values are
// 32-bit words, each one step along k: a float, or two bf16 values with the earlier in the low
// half.
#pragma once

#include "runtime/cpu/Half.h"

namespace gptc::cpu::gemm {

template <typename Element>
inline constexpr int perStep = floatBytes / sizeof(Element);

[[gnu::noinline]] inline Floats loadBytes(const void *source, int bytes) {
  Floats result{};
  if (bytes > 0)
    __builtin_memcpy(&result, source, bytes);
  return result;
}

/// A vector of consecutive steps, from at most `count` elements. The rest is zero.
template <typename Element>
GPTC_INLINE Floats loadSteps(const Element *source, int count) {
  return count >= vectorLanes * perStep<Element> ? loadLanes<Floats, vectorLanes>(source)
                                                 : loadBytes(source, count * sizeof(Element));
}

/// Reads at most `count` elements, as floats. The other lanes are zero.
GPTC_INLINE Floats loadUpTo(const float *source, int count) { return loadSteps(source, count); }
GPTC_INLINE Floats loadUpTo(const BFloat16 *source, int count) {
  if (count >= vectorLanes)
    return load(source);
  const Floats copy = loadBytes(source, count * sizeof(BFloat16));
  return load(reinterpret_cast<const BFloat16 *>(&copy));
}

template <typename Element>
GPTC_INLINE void storeUpTo(Element *destination, Floats x, int count) {
  if (count >= vectorLanes)
    return store(destination, x);
  Element copy[vectorLanes];
  store(copy, x);
  __builtin_memcpy(destination, copy, count * sizeof(Element));
}

/// The part of an operand that one slice of a tile reads.
template <typename Element>
struct Operand {
  const Element *data;
  int64_t stride;
  int length; ///< Elements along k.
  int width;  ///< Rows of A, or columns of B.

  /// If k is the outer dimension: one step of the lanes from `lane` on. It is zero past the edges.
  template <bool Inside>
  GPTC_INLINE Floats across(int step, int lane) const {
    const auto row = [&](int k) __attribute__((always_inline)) {
      if constexpr (Inside)
        return load(data + k * stride + lane);
      return k < length ? loadUpTo(data + k * stride + lane, width - lane) : Floats{};
    };
    constexpr int stepsAhead = 4;
    for (int i = 0; i < perStep<Element>; ++i)
      prefetch(data,
               (((step + stepsAhead) * perStep<Element> + i) * stride + lane) * sizeof(Element));
    if constexpr (perStep<Element> == 1)
      return row(step);
    else
      return fromBits(toBits(row(2 * step)) >> 16 | toBits(row(2 * step + 1)));
  }

  /// If k is the inner dimension: the steps of one lane from `step` on. It is zero past the edges.
  GPTC_INLINE Floats along(int step, int lane) const {
    const int k = step * perStep<Element>;
    return lane < width && k < length ? loadSteps(data + lane * stride + k, length - k) : Floats{};
  }
};

/// The vector of lanes from `lanes[i]` on goes to `starts[i]`, and each further step `stride`
/// later.
struct Packing {
  void add(int lane, float *start) {
    lanes[vectors] = lane;
    starts[vectors++] = start;
  }

  float *starts[gemmColumns / vectorLanes];
  int lanes[gemmColumns / vectorLanes];
  int vectors = 0;
};

/// Packs an operand that is stored [k, width].
template <int Stride, typename Element>
[[gnu::noinline]] void packAcross(const Operand<Element> from, int depth, const Packing &to) {
  const int vectors = to.vectors;
  int whole = vectors;
  while (whole > 0 && to.lanes[whole - 1] + vectorLanes > from.width)
    --whole;
  for (int step = 0; step < depth; ++step) {
    const int inside = (step + 1) * perStep<Element> <= from.length ? whole : 0;
#pragma GCC unroll 1
    for (int i = 0; i < inside; ++i)
      store(to.starts[i] + step * Stride, from.template across<true>(step, to.lanes[i]));
#pragma GCC unroll 1
    for (int i = inside; i < vectors; ++i)
      store(to.starts[i] + step * Stride, from.template across<false>(step, to.lanes[i]));
  }
}

/// Packs an operand that is stored [width, k], transposing whole squares of `vectorLanes` steps.
template <int Stride, typename Element>
[[gnu::noinline]] void packAlong(const Operand<Element> from, int depth, const Packing &to) {
  constexpr int elements = vectorLanes * perStep<Element>;
  alignas(64) Element ragged[vectorLanes * elements];
  for (int vector = 0; vector < to.vectors; ++vector) {
    const int lane = to.lanes[vector];
    for (int step = 0; step < depth; step += vectorLanes) {
      const int k = step * perStep<Element>;
      const Element *source = ragged;
      int64_t stride = elements;
      if (lane + vectorLanes <= from.width && k + elements <= from.length) {
        source = from.data + lane * from.stride + k;
        stride = from.stride;
      } else {
#pragma GCC unroll 1
        for (int i = 0; i < vectorLanes; ++i)
          storeLanes<vectorLanes>(ragged + i * elements, from.along(step, lane + i));
      }
      Floats square[vectorLanes];
#pragma GCC unroll 16
      for (int i = 0; i < vectorLanes; ++i) {
        square[i] = loadLanes<Floats, vectorLanes>(source + i * stride);
        prefetch(source + i * stride, vectorLanes * stride * sizeof(Element));
      }
      transposeSquare(square);
      float *destination = to.starts[vector] + step * Stride;
#pragma GCC unroll 16
      for (int i = 0; i < vectorLanes; ++i)
        store(destination + i * Stride, square[i]);
    }
  }
}

} // namespace gptc::cpu::gemm
