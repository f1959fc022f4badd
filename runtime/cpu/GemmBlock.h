// The GEMM micro-kernel: a strip of A times a panel of B, summed in registers.
#pragma once

#include "runtime/cpu/Vector.h"
#include "support/contract/CpuWorkspace.h"

namespace gptc::cpu::gemm {

/// Prefetches the part of a matrix that is needed next, which may lie out of bounds. The
/// micro-kernel fetches one cache line at a time, since a burst of requests would stall the
/// arithmetic.
class Lookahead {
public:
  Lookahead() = default;
  template <typename Element>
  Lookahead(const Element *matrix, int64_t first, int64_t stride, int rows, int columns)
      : matrix(matrix), row(first * sizeof(Element)), stride(stride * sizeof(Element)), rows(rows),
        bytes(columns * sizeof(Element)) {}

  GPTC_INLINE bool isDone() const { return rows == 0; }
  GPTC_INLINE void fetch() {
    prefetch<Cache::Second>(matrix, row + byte);
    byte += lineFloats * floatBytes;
    if (byte >= bytes) {
      byte = 0;
      row += stride;
      --rows;
    }
  }

private:
  const void *matrix = nullptr;
  int64_t row = 0, stride = 0;
  int rows = 0, bytes = 0, byte = 0;
};

/// Where a block's result goes: c = the block + addend. `c` and `addend` may be the same memory.
struct BlockResult {
  float *c;
  int64_t stride;
  const float *addend;
  int64_t addendStride;
};

using BlockFunction = void (*)(const float *strip, const float *panel, int depth,
                               const BlockResult &result, Lookahead &ahead);

/// A unit is the hardware that multiplies, and the block that suits it. This kind sums in vector
/// registers, with `Arithmetic::multiplyAdd`.
template <typename Arithmetic>
struct VectorUnit : Arithmetic {
  /// The sums take three quarters of the registers, and the operands the rest.
  static constexpr int stripRows = vectorRegisters == 32 ? 8 : 6;
  static constexpr int panelVectors = vectorRegisters == 32 ? 3 : 2;
  static constexpr int panelColumns = panelVectors * vectorLanes;
  static constexpr int columnsAtOnce = vectorLanes;
  static constexpr int stepsAtOnce = 1;    ///< The operands are padded with zeros to a multiple.
  static constexpr bool takesSlabs = true; ///< Otherwise a strip's steps must be contiguous.

  static constexpr bool needsPermission = false; ///< From Linux; see `allowAmx`.

  struct InUse {}; ///< Lives on a thread while it multiplies.

  /// A `PeakLoop`.
  static int64_t runAtPeak(int64_t effort) {
    constexpr int chains = 12; // Enough to hide the latency of two FMA units.
    volatile float seed = 0.5F;
    const float factor = seed;
    Floats sums[chains];
    for (Floats &sum : sums)
      sum = splat(float{seed});
    const Floats other = splat(float{seed});
    for (int64_t round = 0; round < effort; ++round) {
#pragma GCC unroll 12
      for (Floats &sum : sums)
        sum = Arithmetic::multiplyAdd(sum, factor, other, /*row=*/1);
    }
    for (const Floats &sum : sums)
      seed = sumOfLanes(sum);
    return effort * chains * 2 * int64_t{sizeof(Floats) / sizeof(typename Arithmetic::Element)};
  }

  /// Element (i, step) of the strip is at i · RowStep + step · DepthStep.
  template <int RowStep, int DepthStep, int Vectors>
  [[gnu::noinline]] static void multiplyBlock(const float *strip, const float *panel, int depth,
                                              const BlockResult &result, Lookahead &ahead) {
    constexpr int unrolled = 4;
    Floats sums[stripRows * Vectors] = {};
    const auto step = [&]() __attribute__((always_inline)) {
      Floats b[Vectors];
#pragma GCC unroll 3
      for (int j = 0; j < Vectors; ++j)
        b[j] = load(panel + j * vectorLanes);
#pragma GCC unroll 24
      for (int i = 0; i < stripRows * Vectors; ++i)
        sums[i] = Arithmetic::multiplyAdd(sums[i], strip[i / Vectors * RowStep], b[i % Vectors],
                                          i / Vectors);
      strip += DepthStep;
      panel += panelColumns;
    };
    const auto steps = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int i = 0; i < unrolled; ++i)
        step();
    };

    // During the first steps, prefetch the result and the addend. During the next steps, prefetch
    // the lines of `ahead`.
    const BlockResult to = result;
    const float *const end = panel + depth / unrolled * unrolled * panelColumns;
#pragma GCC unroll 1
    for (int row = 0; row < stripRows; ++row) {
      if (panel == end) // GCC ignores the pragma of a loop with two conditions.
        break;
#pragma GCC unroll 3
      for (int column = 0; column < Vectors * vectorLanes; column += lineFloats) {
        prefetch(to.c, (row * to.stride + column) * floatBytes);
        prefetch(to.addend, (row * to.addendStride + column) * floatBytes);
      }
      steps();
    }
    Lookahead lines = ahead;
#pragma GCC unroll 1
    while (!lines.isDone()) {
      if (panel == end)
        break;
      lines.fetch();
      steps();
    }
    ahead = lines;
#pragma GCC unroll 1
    while (panel != end)
      steps();
#pragma GCC unroll 1
    for (int left = depth % unrolled; left > 0; --left)
      step();

#pragma GCC unroll 24
    for (int i = 0; i < stripRows * Vectors; ++i) {
      const int row = i / Vectors, column = i % Vectors * vectorLanes;
      store(to.c + row * to.stride + column,
            sums[i] + load(to.addend + row * to.addendStride + column));
    }
  }
};

struct Fmas {
  using Element = float;
  static constexpr const char *description = "packed panels";

  /// AVX-512 can broadcast within a multiply-add, which spends loads to save an instruction.
  /// Compilers never choose that for a value with three uses; on every fourth row it gains about
  /// 2%.
  GPTC_INLINE static Floats multiplyAdd(Floats sum, const float &a, Floats b,
                                        [[maybe_unused]] int row) {
#ifdef __AVX512F__
    if (row % 4 == 0) {
      asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(a));
      return sum;
    }
#endif
    return sum + a * b;
  }
};
using Fp32 = VectorUnit<Fmas>;

} // namespace gptc::cpu::gemm
