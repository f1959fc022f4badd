// The arithmetic behind the emulated cuBLASLt.
#pragma once

#include <cstdint>

namespace gptc::emulator {

/// A matrix whose element (row, column) is at `row * rowStride + column * columnStride`.
struct StridedMatrix {
  const float *data;
  int64_t rowStride, columnStride;

  float at(int64_t row, int64_t column) const {
    return data[row * rowStride + column * columnStride];
  }
};

/// D[m, n] = alpha · A[m, k] · B[k, n] + beta · C + bias[m], with D column-major.
struct Gemm {
  int64_t m, n, k;
  float alpha, beta;
  StridedMatrix a, b;
  StridedMatrix c;   ///< Not read if `beta` is 0. May be D.
  const float *bias; ///< May be null.
  float *d;
  int64_t strideD;

  void run() const;
};

} // namespace gptc::emulator
