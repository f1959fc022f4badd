// Stand-ins for cuBLASLt's handles and descriptors. Like the real ones, they check an attribute's
// size when it is set, but its value only when the GEMM is planned.
#include "runtime/emulator/BlasDescriptors.h"

#include <bit>
#include <cstring>
#include <map>

using namespace gptc::emulator;

namespace {

std::string lastMessage;

template <typename Field>
void assign(Field &field, int attribute, const void *value, size_t bytes) {
  require(bytes == sizeof(Field), "attribute {} takes {} bytes, not {}", attribute, sizeof(Field),
          bytes);
  std::memcpy(static_cast<void *>(&field), value, bytes);
}

template <typename Handle>
cublasStatus_t destroy(Handle handle) {
  delete &unwrap(handle);
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace

cublasStatus_t gptc::emulator::reportToBlas(const Fault &fault) {
  lastMessage = std::string("emulator: ") + fault.what();
  return CUBLAS_STATUS_INVALID_VALUE;
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : lastMessage.c_str();
}

size_t cublasLtGetVersion() { return CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
  *lightHandle = reinterpret_cast<cublasLtHandle_t>(new char);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  delete reinterpret_cast<char *>(lightHandle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  return blasCall([&] {
    using enum gptc::ElementType;
    static const std::map<cudaDataType, gptc::ElementType> types{{CUDA_R_32F, F32},
                                                                 {CUDA_R_16BF, BF16},
                                                                 {CUDA_R_16F, F16},
                                                                 {CUDA_R_8F_E4M3, E4M3},
                                                                 {CUDA_R_8F_E5M2, E5M2}};
    require(types.contains(type), "only fp32, bf16, fp16 and FP8 matrices are emulated");
    *matLayout = reinterpret_cast<cublasLtMatrixLayout_t>(
        new BlasLayout{static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld, types.at(type)});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return destroy(matLayout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  return blasCall([&] {
    const bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    require((computeType == CUBLAS_COMPUTE_32F || tf32) && scaleType == CUDA_R_32F,
            "only sums and scales in fp32 are emulated");
    *matmulDesc = reinterpret_cast<cublasLtMatmulDesc_t>(new BlasOperation{.tf32 = tf32});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return destroy(matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
  return blasCall([&] {
    BlasOperation &operation = unwrap(matmulDesc);
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(operation.transposeA, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(operation.transposeB, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(operation.epilogue, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(operation.bias, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
      return assign(operation.scaleA, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
      return assign(operation.scaleB, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
      return assign(operation.auxiliary, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
      return assign(operation.auxiliaryLeading, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_FAST_ACCUM:
      return assign(operation.fastSums, attr, buf, sizeInBytes);
    default:
      require(false, "operation attribute {} is not emulated", attr);
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
  *pref = reinterpret_cast<cublasLtMatmulPreference_t>(new BlasPreference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return destroy(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
  return blasCall([&] {
    BlasPreference &preference = unwrap(pref);
    switch (attr) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return assign(preference.workspaceBytes, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return assign(preference.reductionSchemes, attr, buf, sizeInBytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: {
      uint32_t &alignment =
          preference.alignments.at(attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
      assign(alignment, attr, buf, sizeInBytes);
      return require(std::has_single_bit(alignment), "alignment {} is not a power of two",
                     alignment);
    }
    default:
      require(false, "preference attribute {} is not emulated", attr);
    }
  });
}
