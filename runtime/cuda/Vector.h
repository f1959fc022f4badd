// The lanes that one thread holds, their operators, and their loads and stores. Arithmetic is fp32
// or int32 whatever the type in memory.
#pragma once

#include "runtime/cuda/Platform.h"

namespace gptc::cuda {

struct BFloat16 {
  uint16_t bits;
};
struct Float16 {
  uint16_t bits;
};

/// Aligned so that a load or store of it takes as few accesses as possible.
template <typename T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
  T lane[N];

  GPTC_DEVICE T &operator[](int i) { return lane[i]; }
  GPTC_DEVICE const T &operator[](int i) const { return lane[i]; }
};

/// The vector whose lane `i` is `laneAt(i)`.
template <int N, typename Function>
GPTC_DEVICE auto makeVector(Function laneAt) {
  Vector<decltype(laneAt(0)), N> result;
  GPTC_UNROLL
  for (int i = 0; i < N; ++i)
    result[i] = laneAt(i);
  return result;
}

#define GPTC_LANEWISE_OPERATOR(op)                                                                 \
  template <typename T, int N>                                                                     \
  GPTC_DEVICE auto operator op(const Vector<T, N> &a, const Vector<T, N> &b) {                     \
    return makeVector<N>([&](int i) { return a[i] op b[i]; });                                     \
  }
GPTC_LANEWISE_OPERATOR(+)
GPTC_LANEWISE_OPERATOR(-)
GPTC_LANEWISE_OPERATOR(*)
GPTC_LANEWISE_OPERATOR(/)
GPTC_LANEWISE_OPERATOR(<)
GPTC_LANEWISE_OPERATOR(<=)
GPTC_LANEWISE_OPERATOR(==)
#undef GPTC_LANEWISE_OPERATOR

template <typename T, int N>
GPTC_DEVICE Vector<T, N> operator-(const Vector<T, N> &a) {
  return makeVector<N>([&](int i) { return -a[i]; });
}

template <typename To, typename From>
GPTC_DEVICE To bitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// A stored element as arithmetic takes it.
GPTC_DEVICE float widen(float stored) { return stored; }
GPTC_DEVICE int32_t widen(int32_t stored) { return stored; }
GPTC_DEVICE float widen(BFloat16 stored) { return bitCast<float>(uint32_t{stored.bits} << 16); }
GPTC_DEVICE float widen(Float16 stored) { return halfToFloat(stored.bits); }

/// Rounds `value` to the nearest stored element, ties to even.
GPTC_DEVICE void narrow(float value, float &stored) { stored = value; }
GPTC_DEVICE void narrow(int32_t value, int32_t &stored) { stored = value; }
GPTC_DEVICE void narrow(float value, Float16 &stored) { stored.bits = floatToHalf(value); }
GPTC_DEVICE void narrow(float value, BFloat16 &stored) {
  const auto bits = bitCast<uint32_t>(value);
  // Rounding would carry some NaNs into an infinity or a zero.
  const bool isNan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  stored.bits = isNan ? 0x7FFF : (bits + 0x7FFFU + ((bits >> 16) & 1)) >> 16;
}

/// `address` is aligned as `Vector<Stored, N>` is.
template <int N, typename Stored>
GPTC_DEVICE auto loadVector(const Stored *address) {
  const auto stored = loadAligned<Vector<Stored, N>>(address);
  return makeVector<N>([&](int i) { return widen(stored[i]); });
}

/// `address` is in global memory, and aligned in the same way.
template <typename Stored, typename T, int N>
GPTC_DEVICE void storeVector(Stored *address, const Vector<T, N> &value) {
  Vector<Stored, N> stored;
  GPTC_UNROLL
  for (int i = 0; i < N; ++i)
    narrow(value[i], stored[i]);
  storeGlobal(address, stored);
}

template <typename Stored>
GPTC_DEVICE auto loadScalar(const Stored *address) {
  return widen(loadAligned<Stored>(address));
}

} // namespace gptc::cuda
