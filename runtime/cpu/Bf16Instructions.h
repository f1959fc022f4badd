// The x86 instructions that multiply pairs of bf16 values and add the products to f32 sums. If the
// source is compiled for a processor without one, plain arithmetic stands in for it.
#pragma once

#include "runtime/cpu/Vector.h"

namespace gptc::cpu::x86 {

/// Unlike `splat`, it does no arithmetic, which could change a pair that looks like a denormal.
GPTC_INLINE Floats broadcast(const float &pair) {
  return fromBits(Words{} + __builtin_bit_cast(uint32_t, pair));
}
GPTC_INLINE Floats lowHalves(Floats pairs) { return fromBits(toBits(pairs) << 16); }
GPTC_INLINE Floats highHalves(Floats pairs) { return fromBits(toBits(pairs) & 0xFFFF0000U); }

#ifdef __AVX512BF16__
inline constexpr bool emulatesDotPairs = false;

GPTC_INLINE Floats dotPairs(Floats sum, Floats a, Floats b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
#else
inline constexpr bool emulatesDotPairs = true;

/// As `vdpbf16ps`, which adds the high halves' product first. A product of bf16 values is exact.
GPTC_INLINE Floats dotPairs(Floats sum, Floats a, Floats b) {
  return sum + highHalves(a) * highHalves(b) + lowHalves(a) * lowHalves(b);
}
#endif

/// AMX has eight tile registers. Here each is a square of this many 32-bit words on a side.
inline constexpr int tileSide = 16;

#if defined(__AMX_BF16__) || defined(__AMXBF16__) // The second is clang 14's spelling.
inline constexpr bool emulatesTiles = false;

/// Gives this thread's tiles their shape while it lives. The process needs Linux's permission.
class TilesInUse {
public:
  TilesInUse() {
    struct alignas(64) Shapes {
      uint8_t palette = 1, reserved[15] = {};
      uint16_t rowBytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Shapes shapes;
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  ~TilesInUse() { asm volatile("tilerelease"); }
  TilesInUse(const TilesInUse &) = delete;
  TilesInUse &operator=(const TilesInUse &) = delete;
};

template <int Tile>
GPTC_INLINE void zeroTile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
}
template <int Tile>
GPTC_INLINE void loadTile(const float *source, int64_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(source), "r"(stride), "i"(Tile) : "memory");
}
template <int Tile>
GPTC_INLINE void storeTile(float *destination, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
               :
               : "r"(destination), "r"(stride), "i"(Tile)
               : "memory");
}
template <int Sums, int A, int B>
GPTC_INLINE void dotTiles() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
}
#else
inline constexpr bool emulatesTiles = true;

/// As on the processor, a thread that uses a tile without one of these crashes.
class TilesInUse {
public:
  TilesInUse() { current = this; }
  ~TilesInUse() { current = nullptr; }
  TilesInUse(const TilesInUse &) = delete;
  TilesInUse &operator=(const TilesInUse &) = delete;

  static inline thread_local TilesInUse *current = nullptr;
  float tiles[8][tileSide][tileSide] = {};
};

template <int Tile>
void zeroTile() {
  __builtin_memset(TilesInUse::current->tiles[Tile], 0, tileSide * tileSide * floatBytes);
}
template <int Tile>
void loadTile(const float *source, int64_t stride) {
  for (int row = 0; row < tileSide; ++row)
    __builtin_memcpy(TilesInUse::current->tiles[Tile][row], source + row * stride,
                     tileSide * floatBytes);
}
template <int Tile>
void storeTile(float *destination, int64_t stride) {
  for (int row = 0; row < tileSide; ++row)
    __builtin_memcpy(destination + row * stride, TilesInUse::current->tiles[Tile][row],
                     tileSide * floatBytes);
}
/// As `tdpbf16ps`, which sums the low and the high halves' products apart.
template <int Sums, int A, int B>
void dotTiles() {
  auto &tiles = TilesInUse::current->tiles;
  for (int row = 0; row < tileSide; ++row) {
    for (int column = 0; column < tileSide; column += vectorLanes) {
      Floats low{}, high{};
      for (int step = 0; step < tileSide; ++step) {
        const Floats a = broadcast(tiles[A][row][step]), b = load(tiles[B][step] + column);
        low += lowHalves(a) * lowHalves(b);
        high += highHalves(a) * highHalves(b);
      }
      store(tiles[Sums][row] + column, load(tiles[Sums][row] + column) + (low + high));
    }
  }
}
#endif

} // namespace gptc::cpu::x86
