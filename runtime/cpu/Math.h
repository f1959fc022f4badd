// The `math::` functions of generated kernels. The polynomials are minimax fits; each comment gives
// the interval and the error of the fit before rounding.
#pragma once

#include "runtime/cpu/Half.h"
#include "support/base/Random.h"

namespace gptc::cpu::math {

namespace detail {

/// The coefficients start with the constant term. Taking them in pairs halves the chain of
/// dependent instructions, which is what limits these functions' speed.
GPTC_INLINE Floats polynomial(Floats /*x*/, float constant) { return splat(constant); }
template <typename... Higher>
GPTC_INLINE Floats polynomial(Floats x, float constant, float linear, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0)
    return x * linear + constant;
  else
    return polynomial(x, higher...) * (x * x) + (x * linear + constant);
}

template <typename Function>
[[gnu::noinline]] Floats laneByLane(Floats x, Function function) {
  for (int lane = 0; lane < vectorLanes; ++lane)
    x[lane] = function(x[lane], lane);
  return x;
}

/// x · 2^n for whole n from -252 to 254, overflowing and underflowing as a product would.
GPTC_INLINE Floats scaleByPowerOfTwo(Floats x, Floats n) {
#ifdef __AVX512F__
  return __builtin_ia32_scalefps512_mask(x, n, x, 0xFFFF, /*current rounding*/ 4);
#else
  // 2^n may not fit in a float, so multiply by two factors of it that do. The addition leaves the
  // sum of the factors' biased exponents in the low bits.
  const Words both = toBits(n + (0x1.8p23F + 2 * 127));
  const Words first = both >> 1;
  return x * fromBits(first << 23) * fromBits((both - first) << 23);
#endif
}

/// 2^x for x from -127 to 127. Results under 2^-126 may be 0.
GPTC_INLINE Floats exp2(Floats x) {
  // The addition rounds to a whole number, and leaves that as a biased exponent in the low bits.
  constexpr float rounder = 0x1.8p23F + 127;
  const Floats biased = x + rounder, r = x - (biased - rounder);
  // |r| <= 1/2: relative 9e-8.
  return (1.0F + r * polynomial(r, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F,
                                0.00132647273F)) *
         fromBits(toBits(biased) << 23);
}

inline constexpr float log2OfE = 1.44269504F;

} // namespace detail

/// A cheaper `exp` for callers who know that x is at most 88, or NaN. Its relative error grows by
/// 8e-8 · |x|, so it suits results that are added to 1.
GPTC_INLINE Floats boundedExp(Floats x) {
  return detail::exp2(atLeast(x * detail::log2OfE, splat(-127.0F)));
}

/// Within 2 ulp.
GPTC_INLINE Floats exp(Floats x) {
  x = atLeast(atMost(x, splat(89.0F)), splat(-110.0F));
  // Adding and subtracting 1.5 · 2^23 rounds to a whole number.
  const Floats n = (x * detail::log2OfE + 0x1.8p23F) - 0x1.8p23F;
  // ln 2 comes in two pieces, the first short enough that its product with n is exact.
  const Floats r = (x - n * 0x1.62Ep-1F) - n * 3.19461849e-5F;
  // |r| <= ln 2 / 2: relative 3e-9.
  return detail::scaleByPowerOfTwo(1.0F + r * detail::polynomial(r, 1.0F, 0.499999934F,
                                                                 0.166665205F, 0.0416683899F,
                                                                 0.00836873577F, 0.00138145577F),
                                   n);
}

/// Within 2 ulp.
GPTC_INLINE Floats log(Floats x) {
  // A denormal's bits count units of 2^-149. Arithmetic on it might see zero.
  const auto given = __builtin_bit_cast(Ints, x);
  const Ints denormal = given < 0x00800000;
  const Words bits = toBits(denormal ? __builtin_convertvector(given, Floats) : x);
  // Write x = 2^n · (1 + f), with 1 + f between √½ and √2. The constant is the bits of √½.
  const Words beyond = bits - 0x3F3504F3U;
  const Floats n =
      __builtin_convertvector((__builtin_bit_cast(Ints, beyond) >> 23) - (denormal & 149), Floats);
  const Floats f = fromBits(bits - (beyond & 0xFF800000U)) - 1.0F;
  // log(1 + f) = 2 atanh s. Write the series' first term 2s as f - s·f, so that the leading term is
  // f, which is exact.
  const Floats s = f / (f + 2.0F), square = s * s;
  // For |s| <= 0.172 the Taylor series needs no minimax fit: relative 2e-9.
  const Floats rest = square * detail::polynomial(square, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Floats result = n * 0x1.62Ep-1F + (f - (s * (f - rest) - n * 3.19461849e-5F));
  const Floats special = (given & 0x7FFFFFFF) == 0 ? splat(-infinity)
                         : given < 0               ? splat(__builtin_nanf(""))
                                                   : x;
  return toBits(x) - 1 < 0x7F7FFFFFU ? result : special;
}

/// Within 3 ulp.
GPTC_INLINE Floats tanh(Floats x) {
  const Floats t = atMost(absolute(x), splat(10.0F));
  const Floats square = t * t;
  // For t <= 0.625, where the formula for `large` would suffer cancellation: relative 4e-9.
  const Floats small = t + t * square *
                               detail::polynomial(square, -0.333332839F, 0.133314912F,
                                                  -0.0537434951F, 0.0206505785F, -0.00571703601F);
  const Floats large = 1.0F - 2.0F / (boundedExp(t + t) + 1.0F);
  return withSign(t < 0.625F ? small : large, x);
}

/// Within an absolute 2e-7, which suits GELU, where 1 is added to it.
GPTC_INLINE Floats erf(Floats x) {
  const Floats t = atMost(absolute(x), splat(4.2F));
  // t <= 4.2, past which erf rounds to 1: absolute 2e-8 in erf.
  const Floats log2OfErfc =
      t * detail::polynomial(t, -1.62790859F, -0.91841639F, -0.148481635F, 0.028253729F,
                             -0.000774680926F, -0.0014894146F, 0.000445500996F, -4.53580121e-05F);
  return withSign(1.0F - detail::exp2(log2OfErfc), x);
}

GPTC_INLINE Floats sqrt(Floats x) {
#if __has_builtin(__builtin_elementwise_sqrt)
  return __builtin_elementwise_sqrt(x);
#elif defined(__AVX512F__)
  return __builtin_ia32_sqrtps512_mask(x, x, -1, /*current rounding*/ 4);
#elif defined(__AVX__)
  return __builtin_ia32_sqrtps256(x);
#elif defined(__SSE__)
  return __builtin_ia32_sqrtps(x);
#else
  return detail::laneByLane(x, [](float value, int) { return __builtin_sqrtf(value); });
#endif
}

// The scalar forms call the vector forms, so that a result is the same inside and outside a sweep.
GPTC_INLINE float exp(float x) { return exp(splat(x))[0]; }
GPTC_INLINE float log(float x) { return log(splat(x))[0]; }
GPTC_INLINE float tanh(float x) { return tanh(splat(x))[0]; }
GPTC_INLINE float erf(float x) { return erf(splat(x))[0]; }
GPTC_INLINE float sqrt(float x) { return sqrt(splat(x))[0]; }

// sin, cos and pow run once per row or fill small tables, so the C library is fast enough.
inline float sin(float x) { return __builtin_sinf(x); }
inline float cos(float x) { return __builtin_cosf(x); }
inline float pow(float base, float exponent) { return __builtin_powf(base, exponent); }

inline Floats sin(Floats x) {
  return detail::laneByLane(x, [](float value, int) { return sin(value); });
}
inline Floats cos(Floats x) {
  return detail::laneByLane(x, [](float value, int) { return cos(value); });
}
inline Floats pow(Floats base, Floats exponent) {
  return detail::laneByLane(base,
                            [&](float value, int lane) { return pow(value, exponent[lane]); });
}

template <typename Condition, typename Value>
GPTC_INLINE Value select(Condition condition, Value ifTrue, Value ifFalse) {
  return condition ? ifTrue : ifFalse;
}

template <typename Half>
GPTC_INLINE Floats rounded(Floats x) {
  Half stored[vectorLanes];
  store(stored, x);
  return load(stored);
}
template <typename Half>
GPTC_INLINE float rounded(float x) {
  return rounded<Half>(splat(x))[0];
}

GPTC_INLINE Floats toFloat(Ints x) { return __builtin_convertvector(x, Floats); }
GPTC_INLINE float toFloat(int32_t x) { return static_cast<float>(x); }

/// Rounds toward zero. NaN and out-of-range values give 0.
GPTC_INLINE Ints toInt(Floats x) {
  const Ints fits = (x >= -0x1p31F) & (x < 0x1p31F);
  return __builtin_convertvector(fits ? x : Floats{}, Ints);
}
GPTC_INLINE int32_t toInt(float x) { return toInt(splat(x))[0]; }

GPTC_INLINE Floats uniform(uint64_t key, Ints columns) {
  const Words bits = randomBits(key, __builtin_convertvector(columns, Words));
  return toFloat(__builtin_convertvector(bits >> 8, Ints)) * 0x1p-24F;
}
GPTC_INLINE float uniform(uint64_t key, int32_t column) {
  return gptc::uniform(key, static_cast<uint32_t>(column));
}

} // namespace gptc::cpu::math
