// Matrix products on cuBLASLt, summed in fp32.
#pragma once

#include "runtime/cuda/TrialOperands.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// The arguments of the kernel that adds a bias when cuBLASLt cannot fuse it. One block per row.
struct AddBiasArguments {
  static constexpr int threads = 256;

  void *matrix;
  int64_t columns, stride;
  const void *bias;
};

/// A, B and any bias, as a trial fills them.
std::vector<TrialMatrix> matmulInputsOf(const MatmulShape &shape, const Call &call);

std::unique_ptr<ChoosingKernel> createMatmul(Device &device, const MatmulShape &shape,
                                             KernelEntry<AddBiasArguments> addBias);

} // namespace gptc::cuda
