// Small dense matrices that stay in cache, and their products. Strides are constants, so the inner
// loops spend no instructions on addresses.
#pragma once

#include "runtime/cpu/RowsAhead.h"
#include "support/contract/CpuWorkspace.h"

namespace gptc::cpu {

/// The register block: a GEMM keeps this many rows and vectors of its result in registers.
inline constexpr int blockRows = vectorRegisters == 32 ? 8 : 6;
inline constexpr int blockVectors = 2;
inline constexpr int blockColumns = blockVectors * vectorLanes;
static_assert(blockRows <= slackRows);

/// A matrix with `slackRows` extra rows, since GEMMs work in whole register blocks. The extra rows
/// may be uninitialised: values read from them only affect unused rows of the result.
template <int Height, int Width>
struct alignas(64) Tile {
  static_assert(Width % blockColumns == 0);

  float *operator[](int row) { return elements + row * Width; }
  const float *operator[](int row) const { return elements + row * Width; }
  void clear(int rows = Height) { __builtin_memset(elements, 0, rows * Width * sizeof(float)); }

  float elements[(Height + slackRows) * Width];
};

/// result[rows, columns] (+)= left[rows, depth] · right[depth, columns], where element (i, j) of
/// `left` is at i · RowStep + j · DepthStep, and `result` has the stride of `right`.
template <int RowStep, int DepthStep, int Stride, int Width>
[[gnu::noinline]] void multiply(const float *left, const float *right, float *result, int rows,
                                int depth, int columns, bool accumulate, RowsAhead<Width> &ahead) {
  for (int row = 0; row < rows; row += blockRows) {
    for (int column = 0; column < columns; column += blockColumns) {
      ahead.fetch();
      const float *a = left + row * RowStep;
      const float *b = right + column;
      float *c = result + row * Stride + column;
      Floats sums[blockRows * blockVectors];
#pragma GCC unroll 16
      for (int i = 0; i < blockRows * blockVectors; ++i)
        sums[i] = accumulate ? load(c + i / blockVectors * Stride + i % blockVectors * vectorLanes)
                             : Floats{};
#pragma GCC unroll 2
      for (int step = 0; step < depth; ++step, a += DepthStep, b += Stride) {
#pragma GCC unroll 16
        for (int i = 0; i < blockRows * blockVectors; ++i)
          sums[i] += a[i / blockVectors * RowStep] * load(b + i % blockVectors * vectorLanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < blockRows * blockVectors; ++i)
        store(c + i / blockVectors * Stride + i % blockVectors * vectorLanes, sums[i]);
    }
  }
}

} // namespace gptc::cpu
