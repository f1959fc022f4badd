// The GEMM micro-kernel: a strip of A times a panel of B, summed in registers.
#pragma once

#include "runtime/cpu/Vector.h"
#include "support/contract/CpuWorkspace.h"

namespace gptc::cpu::gemm {

/// The sums take three quarters of the registers, and the operands the rest.
inline constexpr int stripRows = vectorRegisters / 4;
inline constexpr int panelVectors = 3;
inline constexpr int panelColumns = panelVectors * vectorLanes;
static_assert(stripRows <= productStripRows && gemmPanel % panelColumns == 0);

/// Prefetches the part of a matrix that is needed next, which may lie out of bounds. The
/// micro-kernel fetches one cache line at a time, since a burst of requests would stall the
/// arithmetic.
class Lookahead {
public:
  Lookahead() = default;
  Lookahead(const float *matrix, int64_t first, int64_t stride, int rows, int columns)
      : matrix(matrix), row(first), stride(stride), rows(rows), columns(columns) {}

  GPTC_INLINE bool isDone() const { return rows == 0; }
  GPTC_INLINE void fetch() {
    prefetch<Cache::Second>(matrix, (row + column) * floatBytes);
    column += lineFloats;
    if (column >= columns) {
      column = 0;
      row += stride;
      --rows;
    }
  }

private:
  const float *matrix = nullptr;
  int64_t row = 0, stride = 0;
  int rows = 0, columns = 0, column = 0;
};

/// Where a block's result goes: c = the block + addend. `c` and `addend` may be the same memory.
struct BlockResult {
  float *c;
  int64_t stride;
  const float *addend;
  int64_t addendStride;
};

/// AVX-512 can broadcast within a multiply-add, which spends loads to save an instruction.
/// Compilers never choose that for a value with three uses; on every fourth row it gains about 2%.
GPTC_INLINE Floats multiplyAdd(Floats sum, const float &a, Floats b, [[maybe_unused]] int row) {
#ifdef __AVX512F__
  if (row % 4 == 0) {
    asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(a));
    return sum;
  }
#endif
  return sum + a * b;
}

using BlockFunction = void (*)(const float *strip, const float *panel, int depth,
                               const BlockResult &result, Lookahead &ahead);

/// Element (i, step) of the strip is at i · RowStep + step · DepthStep.
template <int RowStep, int DepthStep, int Vectors>
[[gnu::noinline]] void multiplyBlock(const float *strip, const float *panel, int depth,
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
      sums[i] = multiplyAdd(sums[i], strip[i / Vectors * RowStep], b[i % Vectors], i / Vectors);
    strip += DepthStep;
    panel += panelColumns;
  };
  const auto steps = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int i = 0; i < unrolled; ++i)
      step();
  };

  // During the first steps, prefetch the result and the addend. During the next steps, prefetch the
  // lines of `ahead`.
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

} // namespace gptc::cpu::gemm
