// The accumulator fragments of a warp's tensor-core GEMM.
#pragma once

#include "runtime/cuda/Reduce.h"

namespace gptc::cuda {

/// One lane's share of a warp's [Rows, Columns] fp32 accumulators: every eighth row, and two
/// adjacent columns out of every eight.
template <int Rows, int Columns>
struct AccumulatorFragment {
  static constexpr int rows = Rows / 8, columns = Columns / 4;

  /// `rowOf` and `columnOf` map the lane's local indices to positions in the warp's tile.
  static GPTC_DEVICE int rowOf(int r) { return 8 * r + laneOfWarp() / 4; }
  static GPTC_DEVICE int columnOf(int c) { return c / 2 * 8 + laneOfWarp() % 4 * 2 + c % 2; }

  GPTC_DEVICE float &operator()(int r, int c) { return tile[r / 2][c / 2][r % 2 * 2 + c % 2]; }

  template <typename Body>
  static GPTC_DEVICE void forEach(Body body) {
    GPTC_UNROLL
    for (int c = 0; c < columns; ++c) {
      GPTC_UNROLL
      for (int r = 0; r < rows; ++r)
        body(r, c);
    }
  }

  float tile[Rows / 16][Columns / 8][4];
};

} // namespace gptc::cuda
