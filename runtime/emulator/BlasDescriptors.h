// What the emulated cuBLASLt keeps behind its opaque handles.
#pragma once

#include "runtime/emulator/Fault.h"
#include "support/contract/Target.h"

#include <cublasLt.h>

#include <array>

namespace gptc::emulator {

struct BlasLayout {
  int64_t rows, columns, leading; ///< Column-major, as stored.
  ElementType type;

  bool operator==(const BlasLayout &) const = default;
};

struct BlasOperation {
  int32_t transposeA = CUBLAS_OP_N, transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;
  const float *scaleA = nullptr, *scaleB = nullptr;
  void *auxiliary = nullptr;
  int64_t auxiliaryLeading = 0;
  int8_t fastSums = 0;
  bool tf32 = false;
};

struct BlasPreference {
  uint64_t workspaceBytes = 0;
  uint32_t reductionSchemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256}; ///< Of A, B, C and D.
};

inline BlasLayout &unwrap(cublasLtMatrixLayout_t handle) {
  return *reinterpret_cast<BlasLayout *>(handle);
}
inline BlasOperation &unwrap(cublasLtMatmulDesc_t handle) {
  return *reinterpret_cast<BlasOperation *>(handle);
}
inline BlasPreference &unwrap(cublasLtMatmulPreference_t handle) {
  return *reinterpret_cast<BlasPreference *>(handle);
}

/// Keeps the fault's message for `cublasLtGetStatusString`.
cublasStatus_t reportToBlas(const Fault &fault);

template <typename Body>
cublasStatus_t blasCall(Body body) {
  try {
    body();
  } catch (const Fault &fault) {
    return reportToBlas(fault);
  }
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace gptc::emulator
