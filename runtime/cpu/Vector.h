// Vectors as wide as the including source's instruction set allows, and the ways to move them.
// The library is built for the baseline instruction set, so its sources must not include this.
// Compiler builtins stand in for <immintrin.h>, which takes longer to parse than all the rest.
#pragma once

#include "support/contract/CpuWorkspace.h"

#include <cstdint>
#include <utility>

#define GPTC_INLINE [[gnu::always_inline]] inline

namespace gptc::cpu {

#if defined(__AVX512F__)
inline constexpr int vectorLanes = 16;
#elif defined(__AVX__)
inline constexpr int vectorLanes = 8;
#else
inline constexpr int vectorLanes = 4;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int vectorRegisters = 32;
#else
inline constexpr int vectorRegisters = 16;
#endif

using Floats = float __attribute__((vector_size(4 * vectorLanes)));
/// Also the type of a comparison's result: -1 in lanes where it holds, else 0.
using Ints = int32_t __attribute__((vector_size(4 * vectorLanes)));
using Words = uint32_t __attribute__((vector_size(4 * vectorLanes)));
using HalfWords = uint16_t __attribute__((vector_size(2 * vectorLanes)));

inline constexpr float infinity = __builtin_inff();
inline constexpr float lowestFloat = -__FLT_MAX__;

GPTC_INLINE int countUpTo(int64_t most, int64_t left) {
  return static_cast<int>(left < most ? left : most);
}

// Subtracting zero, unlike adding it, keeps the sign of -0.
GPTC_INLINE Floats splat(float value) { return value - Floats{}; }
GPTC_INLINE Ints splat(int32_t value) { return value - Ints{}; }

GPTC_INLINE Words toBits(Floats x) { return __builtin_bit_cast(Words, x); }
GPTC_INLINE Floats fromBits(Words x) { return __builtin_bit_cast(Floats, x); }

// `atLeast` and `atMost` return `x` if it is NaN.
GPTC_INLINE Floats atLeast(Floats x, Floats bound) { return x < bound ? bound : x; }
GPTC_INLINE Floats atMost(Floats x, Floats bound) { return x > bound ? bound : x; }

/// The maximum in each lane, or NaN if either operand is NaN.
GPTC_INLINE Floats larger(Floats a, Floats b) { return b != b ? b : atLeast(a, b); }

GPTC_INLINE Floats absolute(Floats x) { return fromBits(toBits(x) & 0x7FFFFFFFU); }

/// `magnitude`, whose sign bit must be clear, with the sign of `sign`.
GPTC_INLINE Floats withSign(Floats magnitude, Floats sign) {
  return fromBits(toBits(magnitude) | (toBits(sign) & 0x80000000U));
}

namespace detail {

using EachLane = std::make_integer_sequence<int, vectorLanes>;

template <int... Lane>
GPTC_INLINE Ints laneNumbers(std::integer_sequence<int, Lane...>) {
  return Ints{Lane...};
}

template <int Distance, int... Lane>
GPTC_INLINE Floats swapLanes(Floats x, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(x, x, (Lane ^ Distance)...);
}

/// Within each group of four lanes, interleaves `a` and `b`, starting at lane `First` of the group.
template <int First, int... Lane>
GPTC_INLINE Floats zipLanes(Floats a, Floats b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b,
                                 (Lane / 4 * 4 + First + Lane % 4 / 2 + Lane % 2 * vectorLanes)...);
}

/// Interleaves the groups of four lanes of `a` and `b`, starting at lane `First` of each.
template <int First, int... Lane>
GPTC_INLINE Floats zipGroups(Floats a, Floats b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b,
                                 (First + Lane / 8 * 4 + Lane % 4 + Lane / 4 % 2 * vectorLanes)...);
}

} // namespace detail

/// 0, 1, 2, ...
GPTC_INLINE Ints laneNumbers() { return detail::laneNumbers(detail::EachLane{}); }

template <int Distance = vectorLanes / 2>
GPTC_INLINE float sumOfLanes(Floats x) {
  if constexpr (Distance == 0)
    return x[0];
  else
    return sumOfLanes<Distance / 2>(x + detail::swapLanes<Distance>(x, detail::EachLane{}));
}

template <int Distance = vectorLanes / 2>
GPTC_INLINE float maxOfLanes(Floats x) {
  if constexpr (Distance == 0)
    return x[0];
  else
    return maxOfLanes<Distance / 2>(larger(x, detail::swapLanes<Distance>(x, detail::EachLane{})));
}

/// Reads exactly `Count` lanes, from any address. The other lanes are zero.
template <typename Vector, int Count>
GPTC_INLINE Vector loadLanes(const void *source) {
#ifdef __AVX512F__
  if constexpr (Count < vectorLanes && sizeof(Vector) == sizeof(Floats))
    return __builtin_bit_cast(Vector,
                              __builtin_ia32_loadups512_mask(static_cast<const float *>(source),
                                                             Floats{}, (1 << Count) - 1));
#endif
  Vector result{};
  __builtin_memcpy(&result, source, Count * sizeof result[0]);
  return result;
}

/// Writes exactly `Count` lanes, to any address.
template <int Count, typename Vector>
GPTC_INLINE void storeLanes(void *destination, Vector x) {
#ifdef __AVX512F__
  if constexpr (Count < vectorLanes && sizeof(Vector) == sizeof(Floats))
    return __builtin_ia32_storeups512_mask(static_cast<float *>(destination),
                                           __builtin_bit_cast(Floats, x), (1 << Count) - 1);
#endif
  __builtin_memcpy(destination, &x, Count * sizeof x[0]);
}

template <int Count = vectorLanes>
GPTC_INLINE Floats load(const float *source) {
  return loadLanes<Floats, Count>(source);
}
template <int Count = vectorLanes>
GPTC_INLINE Ints load(const int32_t *source) {
  return loadLanes<Ints, Count>(source);
}
template <int Count = vectorLanes>
GPTC_INLINE void store(float *destination, Floats x) {
  storeLanes<Count>(destination, x);
}
template <int Count = vectorLanes>
GPTC_INLINE void store(int32_t *destination, Ints x) {
  storeLanes<Count>(destination, x);
}

inline constexpr int64_t floatBytes = sizeof(float);

/// The values are the locality argument of `__builtin_prefetch`.
enum class Cache { First = 3, Second = 2 };

/// Prefetches the cache line `bytes` past `address`, which may be out of bounds.
template <Cache Level = Cache::First>
GPTC_INLINE void prefetch(const void *address, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its object.
  const auto *line = reinterpret_cast<const void *>(reinterpret_cast<uintptr_t>(address) + bytes);
  __builtin_prefetch(line, /*write=*/0, static_cast<int>(Level));
}

/// Transposes a square of floats, in registers.
GPTC_INLINE void transposeSquare(Floats (&rows)[vectorLanes]) {
  constexpr int half = vectorLanes / 2;
  constexpr detail::EachLane lanes{};
  // First the squares of four by four, with shuffles that stay within 128 bits, which are cheapest.
#pragma GCC unroll 4
  for (int first = 0; first < vectorLanes; first += 4) {
    Floats *four = rows + first;
    const Floats a = detail::zipLanes<0>(four[0], four[2], lanes),
                 b = detail::zipLanes<2>(four[0], four[2], lanes);
    const Floats c = detail::zipLanes<0>(four[1], four[3], lanes),
                 d = detail::zipLanes<2>(four[1], four[3], lanes);
    four[0] = detail::zipLanes<0>(a, c, lanes);
    four[1] = detail::zipLanes<2>(a, c, lanes);
    four[2] = detail::zipLanes<0>(b, d, lanes);
    four[3] = detail::zipLanes<2>(b, d, lanes);
  }
  // Each round rotates the bits of such a square's (row, lane) address by one place.
#pragma GCC unroll 2
  for (int round = 2; round < __builtin_ctz(vectorLanes); ++round) {
    Floats next[vectorLanes];
#pragma GCC unroll 8
    for (int i = 0; i < half; ++i) {
      next[i / 4 * 8 + i % 4] = detail::zipGroups<0>(rows[i], rows[i + half], lanes);
      next[(i / 4 * 8 + i % 4 + 4) % vectorLanes] =
          detail::zipGroups<half>(rows[i], rows[i + half], lanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < vectorLanes; ++i)
      rows[i] = next[i];
  }
}

/// Transposes `rows` by `columns` floats, both rounded up to whole vectors.
[[gnu::noinline]] inline void transpose(const float *source, int sourceStride, float *destination,
                                        int destinationStride, int rows, int columns) {
  for (int row = 0; row < rows; row += vectorLanes) {
    for (int column = 0; column < columns; column += vectorLanes) {
      Floats square[vectorLanes];
#pragma GCC unroll 16
      for (int i = 0; i < vectorLanes; ++i)
        square[i] = load(source + (row + i) * sourceStride + column);
      transposeSquare(square);
#pragma GCC unroll 16
      for (int i = 0; i < vectorLanes; ++i)
        store(destination + (column + i) * destinationStride + row, square[i]);
    }
  }
}

} // namespace gptc::cpu
