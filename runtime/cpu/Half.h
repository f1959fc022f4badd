// The two 16-bit storage types. Loads widen to float; stores round to nearest, ties to even.
#pragma once

#include "runtime/cpu/Vector.h"

namespace gptc::cpu {

struct BFloat16 {
  uint16_t bits;
};

struct Float16 {
  uint16_t bits;
};

template <int Count = vectorLanes>
GPTC_INLINE Floats load(const BFloat16 *source) {
  return fromBits(__builtin_convertvector(loadLanes<HalfWords, Count>(source), Words) << 16);
}

template <int Count = vectorLanes>
GPTC_INLINE void store(BFloat16 *destination, Floats x) {
  const Words bits = toBits(x);
  const Words rounded = (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
  // Rounding could carry a NaN's payload into its exponent, or truncate it to infinity.
  const Words result = (bits & 0x7FFFFFFFU) > 0x7F800000U ? bits >> 16 | 0x40U : rounded;
  storeLanes<Count>(destination, __builtin_convertvector(result, HalfWords));
}

/// The difference between the exponent biases of float and Float16, in a float's exponent field.
inline constexpr uint32_t float16Rebias = (127U - 15U) << 23;

// Neither conversion computes with a denormal float, since kernels flush those to zero.
template <int Count = vectorLanes>
GPTC_INLINE Floats load(const Float16 *source) {
  const Words bits = __builtin_convertvector(loadLanes<HalfWords, Count>(source), Words);
  const Words magnitude = bits & 0x7FFFU;
  const Floats denormal =
      __builtin_convertvector(__builtin_convertvector(magnitude, Ints), Floats) * 0x1p-24F;
  const Words normal =
      magnitude < 0x7C00U ? (magnitude << 13) + float16Rebias : magnitude << 13 | 0x7F800000U;
  return withSign(magnitude < 0x400U ? denormal : fromBits(normal), fromBits(bits << 16));
}

template <int Count = vectorLanes>
GPTC_INLINE void store(Float16 *destination, Floats x) {
  // Clamp to 2^16, which converts to infinity.
  const Floats magnitude = atMost(absolute(x), splat(0x1p16F));
  const Words bits = toBits(magnitude);
  // Floats just above 0.5 are as far apart as Float16's denormals, so this addition rounds.
  const Words denormal = toBits(magnitude + 0.5F) - toBits(splat(0.5F));
  const Words normal = (bits - float16Rebias + 0xFFFU + (bits >> 13 & 1U)) >> 13;
  const Words number = magnitude < 0x1p-14F ? denormal : normal;
  const Words result = (bits > 0x7F800000U ? Words{} + 0x7E00U : number) | (toBits(x) >> 31 << 15);
  storeLanes<Count>(destination, __builtin_convertvector(result, HalfWords));
}

} // namespace gptc::cpu
