// Per-thread vectors, with their operators, loads and stores. A lane here is a vector element, not
// a thread of a warp. Arithmetic is fp32 or int32 whatever the type in memory.
#pragma once

#include "runtime/cuda/Platform.h"

namespace gptc::cuda {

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

/// Converts a stored element to the type used for arithmetic.
GPTC_DEVICE float widen(float stored) { return stored; }
GPTC_DEVICE int32_t widen(int32_t stored) { return stored; }
GPTC_DEVICE float widen(BFloat16 stored) { return bitCast<float>(uint32_t{stored.bits} << 16); }
GPTC_DEVICE float widen(Float16 stored) { return halfToFloat(stored.bits); }

/// Rounds `value` to the nearest stored element, ties to even.
template <typename Stored, typename T>
GPTC_DEVICE Stored narrow(T value) {
  if constexpr (sizeof(Stored) == 2)
    return {static_cast<uint16_t>(packPair<Stored>(value, 0))};
  else
    return value;
}

// 16-bit elements are loaded and stored as packed 32-bit pairs. Otherwise nvcc would split and
// repack the elements, or split the memory access itself.
template <typename Half, int N>
GPTC_DEVICE Vector<float, 2 * N> unpackPairs(const Vector<uint32_t, N> &pairs) {
  return makeVector<2 * N>([&](int i) {
    if constexpr (std::is_same_v<Half, BFloat16>)
      return bitCast<float>(i % 2 ? pairs[i / 2] & 0xFFFF0000U : pairs[i / 2] << 16);
    else
      return halfToFloat(static_cast<uint16_t>(pairs[i / 2] >> i % 2 * 16));
  });
}
template <typename Half, int N>
GPTC_DEVICE Vector<uint32_t, N / 2> packPairs(const Vector<float, N> &values) {
  return makeVector<N / 2>([&](int i) { return packPair<Half>(values[2 * i], values[2 * i + 1]); });
}

/// `address` is aligned as `Vector<Stored, N>` is.
template <int N, typename Stored>
GPTC_DEVICE auto loadVector(const Stored *address) {
  if constexpr (sizeof(Stored) == 2 && N > 1) {
    return unpackPairs<Stored>(loadAligned<Vector<uint32_t, N / 2>>(address));
  } else {
    const auto stored = loadAligned<Vector<Stored, N>>(address);
    return makeVector<N>([&](int i) { return widen(stored[i]); });
  }
}

/// `address` must be in global memory, and aligned like `Vector<Stored, N>`.
template <typename Stored, typename T, int N>
GPTC_DEVICE void storeVector(Stored *address, const Vector<T, N> &value) {
  if constexpr (sizeof(Stored) == 2 && N > 1)
    storeGlobal(address, packPairs<Stored>(value));
  else
    storeGlobal(address, makeVector<N>([&](int i) { return narrow<Stored>(value[i]); }));
}

template <typename Stored>
GPTC_DEVICE auto loadScalar(const Stored *address) {
  return widen(loadAligned<Stored>(address));
}

} // namespace gptc::cuda
