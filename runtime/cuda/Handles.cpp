// Words the failures of NVIDIA's libraries.
#include "runtime/cuda/Handles.h"

#include "support/base/Error.h"

#include <string>

namespace gptc::cuda {

void check(cudaError_t status, const char *action) {
  if (status == cudaSuccess)
    return;
  cudaGetLastError(); // Or, after a fallback, a library would take this failure for its own.
  throw RunError(std::string("cannot ") + action + ": " + cudaGetErrorString(status) +
                 " (CUDA error " + std::to_string(status) + ")");
}

void check(cublasStatus_t status, const char *action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw RunError(std::string("cannot ") + action + ": " + cublasLtGetStatusString(status) +
                   " (cuBLASLt status " + std::to_string(status) + ")");
}

} // namespace gptc::cuda
