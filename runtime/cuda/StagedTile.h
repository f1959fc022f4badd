// A tile of a GEMM's results in shared memory, rounded to 16 bits. Tensor cores leave each thread
// with scattered pairs of columns, and staging them lets it work on 16 contiguous bytes instead.
#pragma once

#include "runtime/cuda/Vector.h"

namespace gptc::cuda {

/// Where the 16-byte word at (row, column) lies in a shared matrix of 16-bit elements. A row's
/// words are permuted so that, without padding, neither eight rows of one word nor two rows of four
/// words share a bank.
template <int Columns>
GPTC_DEVICE int swizzled(int row, int column) {
  static_assert(Columns == 32 || Columns % 64 == 0);
  return row * Columns + (column ^ ((row >> 1 & 3) | (Columns == 32 ? 0 : (row & 1) << 2)) << 3);
}

template <typename T, int Columns>
struct StagedTile {
  using Element = T;
  using Word = Vector<uint32_t, 4>;
  static constexpr int columns = Columns;

  GPTC_DEVICE T *at(int row, int column) const { return data + swizzled<Columns>(row, column); }
  GPTC_DEVICE Word wordAt(int row, int column) const { return loadAligned<Word>(at(row, column)); }

  T *data;
};

} // namespace gptc::cuda
