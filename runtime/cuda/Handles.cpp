// Turns CUDA and cuBLASLt error codes into error messages.
#include "runtime/cuda/Handles.h"

#include "support/base/Error.h"

#include <string>

namespace gptc::cuda {

void check(cudaError_t status, const char *action) {
  if (status == cudaSuccess)
    return;
  // Clear the error, or after a fallback a library would mistake it for its own failure.
  cudaGetLastError();
  throw RunError(std::string("cannot ") + action + ": " + cudaGetErrorString(status) +
                 " (CUDA error " + std::to_string(status) + ")");
}

void check(cublasStatus_t status, const char *action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw RunError(std::string("cannot ") + action + ": " + cublasLtGetStatusString(status) +
                   " (cuBLASLt status " + std::to_string(status) + ")");
}

} // namespace gptc::cuda
