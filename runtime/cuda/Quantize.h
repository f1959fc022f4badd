// The host side of the cast to FP8.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// A block takes a square tile, and each thread eight rows by eight columns of it.
struct QuantizeArguments {
  static constexpr int side = 128, threads = 256, sharedBytes = side * side;

  QuantizeShape shape;
  int64_t rows;
  const void *input;
  const float *largest;
  uint8_t *result, *transposed; ///< Either may be null.
  float *scale;
};

std::unique_ptr<Kernel> createQuantize(Device &device, const QuantizeShape &shape,
                                       KernelEntry<QuantizeArguments> entry);

} // namespace gptc::cuda
