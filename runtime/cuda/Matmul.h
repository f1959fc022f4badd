// Matrix products on cuBLASLt, summed in fp32.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// The arguments of the kernel that adds a bias when cuBLASLt cannot fuse it. One block per row.
struct AddBiasArguments {
  static constexpr int threads = 256;

  void *matrix;
  int64_t columns, stride;
  const void *bias;
};

std::unique_ptr<Kernel> createMatmul(Device &device, const MatmulShape &shape,
                                     KernelEntry<AddBiasArguments> addBias);

} // namespace gptc::cuda
