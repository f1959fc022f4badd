// One block's view of an operand of a GEMM.
#pragma once

#include "runtime/cuda/Platform.h"

namespace gptc::cuda {

/// Element (i, k) is stored at [i, k], or if `Transposed` at [k, i].
template <typename T, bool Transposed>
struct TileOperand {
  static constexpr bool transposed = Transposed;

  GPTC_DEVICE const T *at(int i, int k) const {
    return data + (Transposed ? k * stride + i : i * stride + k);
  }
  GPTC_DEVICE bool has(int i) const { return i < count; }

  const T *data;
  int64_t stride;
  int count; ///< The valid extent along i, counted from `data`. It may exceed the tile's size.
};

} // namespace gptc::cuda
