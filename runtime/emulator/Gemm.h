// The arithmetic behind the emulated cuBLASLt.
#pragma once

#include "support/contract/Float8.h"
#include "support/contract/Half.h"

namespace gptc::emulator {

/// A matrix whose element (row, column) is at `row * rowStride + column * columnStride`.
struct StridedMatrix {
  const void *data;
  ElementType type;
  int64_t rowStride, columnStride;

  float at(int64_t row, int64_t column) const {
    const int64_t index = row * rowStride + column * columnStride;
    if (isFloat8(type))
      return fromFloat8(static_cast<const uint8_t *>(data)[index], type);
    return type == ElementType::F32 ? static_cast<const float *>(data)[index]
                                    : fromHalf(static_cast<const uint16_t *>(data)[index], type);
  }
};

/// D[m, n] = alpha · A[m, k] · B[k, n] + beta · C + bias[m], with D column-major. D and the bias
/// have the type of C.
struct Gemm {
  int64_t m, n, k;
  float alpha, beta;
  StridedMatrix a, b;
  StridedMatrix c;  ///< Not read if `beta` is 0. May be D.
  const void *bias; ///< May be null.
  void *d;
  int64_t strideD;
  bool gelu;        ///< D gets the tanh GELU of that sum.
  void *beforeGelu; ///< If not null, it gets the sum itself, in D's type.
  int64_t strideBeforeGelu;
  bool tf32;      ///< A and B are rounded to 10 bits of fraction.
  bool backwards; ///< Whether to sum over k in descending order.

  void run() const;
};

} // namespace gptc::emulator
