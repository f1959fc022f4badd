// The math functions that generated kernels call, on scalars and elementwise on vectors. Except for
// the `fast` variants, they use CUDA's accurate functions, so that the CPU and CUDA targets agree
// within rounding.
#pragma once

#include "runtime/cuda/Vector.h"
#include "support/base/Random.h"

namespace gptc::cuda::math {

#define GPTC_UNARY_FUNCTION(name)                                                                  \
  GPTC_DEVICE float name(float x) { return ::name##f(x); }                                         \
  template <int N>                                                                                 \
  GPTC_DEVICE Vector<float, N> name(const Vector<float, N> &x) {                                   \
    return makeVector<N>([&](int i) { return name(x[i]); });                                       \
  }
GPTC_UNARY_FUNCTION(exp)
GPTC_UNARY_FUNCTION(log)
GPTC_UNARY_FUNCTION(tanh)
GPTC_UNARY_FUNCTION(erf)
GPTC_UNARY_FUNCTION(sqrt)
GPTC_UNARY_FUNCTION(sin)
GPTC_UNARY_FUNCTION(cos)
#undef GPTC_UNARY_FUNCTION

GPTC_DEVICE float pow(float base, float exponent) { return ::powf(base, exponent); }
template <int N>
GPTC_DEVICE Vector<float, N> pow(const Vector<float, N> &base, const Vector<float, N> &exponent) {
  return makeVector<N>([&](int i) { return pow(base[i], exponent[i]); });
}

inline constexpr float log2OfE = 1.44269504F;

GPTC_DEVICE float fastExp(float x) { return fastExp2(x * log2OfE); }
template <int N>
GPTC_DEVICE Vector<float, N> fastExp(const Vector<float, N> &x) {
  return makeVector<N>([&](int i) { return fastExp(x[i]); });
}

/// Within 3e-5 of erf, relatively, and within 1e-6 absolutely, at half of `erff`'s instructions.
/// The polynomial is a minimax fit of log2(1 - erf(x)) / x.
GPTC_DEVICE float fastErf(float x) {
  const float size = fabsf(x);
  float p = -0.00299614323F * size + 0.0297973913F;
  p = ((p * size - 0.148937065F) * size - 0.918376454F) * size - 1.62790821F;
  return size < 0x1p-7F ? x * 1.12837917F : copysignf(1 - fastExp2(p * size), x);
}
template <int N>
GPTC_DEVICE Vector<float, N> fastErf(const Vector<float, N> &x) {
  return makeVector<N>([&](int i) { return fastErf(x[i]); });
}

/// Within 1e-5 of tanh, relatively, and within 5e-7 absolutely. Near 0 the formula would suffer
/// cancellation, and the series takes over.
GPTC_DEVICE float fastTanh(float x) {
  const float large = 1 - cuda::fastDivide(2, fastExp2(x * (2 * log2OfE)) + 1);
  return fabsf(x) < 0x1p-4F ? x - x * x * x * (1.0F / 3) : large;
}

using cuda::fastDivide;
template <int N>
GPTC_DEVICE Vector<float, N> fastDivide(const Vector<float, N> &a, const Vector<float, N> &b) {
  return makeVector<N>([&](int i) { return cuda::fastDivide(a[i], b[i]); });
}

template <typename Half>
GPTC_DEVICE float rounded(float x) {
  return widen(narrow<Half>(x));
}
template <typename Half, int N>
GPTC_DEVICE Vector<float, N> rounded(const Vector<float, N> &x) {
  if constexpr (N == 1)
    return {rounded<Half>(x[0])};
  else
    return unpackPairs<Half>(packPairs<Half>(x));
}

template <typename T>
GPTC_DEVICE T select(bool condition, T ifTrue, T ifFalse) {
  return condition ? ifTrue : ifFalse;
}
template <typename T, int N>
GPTC_DEVICE Vector<T, N> select(const Vector<bool, N> &condition, const Vector<T, N> &ifTrue,
                                const Vector<T, N> &ifFalse) {
  return makeVector<N>([&](int i) { return select(condition[i], ifTrue[i], ifFalse[i]); });
}

/// A condition that is known to be false in every lane.
struct NoLane {};
template <typename T>
GPTC_DEVICE T select(NoLane, const T &, const T &ifFalse) {
  return ifFalse;
}

GPTC_DEVICE float toFloat(int32_t x) { return static_cast<float>(x); }
template <int N>
GPTC_DEVICE Vector<float, N> toFloat(const Vector<int32_t, N> &x) {
  return makeVector<N>([&](int i) { return toFloat(x[i]); });
}

/// Truncates toward zero. NaN and out-of-range values give 0.
GPTC_DEVICE int32_t toInt(float x) {
  return x >= -0x1p31F && x < 0x1p31F ? static_cast<int32_t>(x) : 0;
}
template <int N>
GPTC_DEVICE Vector<int32_t, N> toInt(const Vector<float, N> &x) {
  return makeVector<N>([&](int i) { return toInt(x[i]); });
}

using gptc::uniform;
template <int N>
GPTC_DEVICE Vector<float, N> uniform(uint64_t key, const Vector<int32_t, N> &columns) {
  return makeVector<N>([&](int i) { return gptc::uniform(key, columns[i]); });
}

} // namespace gptc::cuda::math
