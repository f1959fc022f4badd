// The host side of expanding NF4 weights.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/Nf4.h"

namespace gptc::cuda {

/// A warp takes a row. Shared memory holds the values of the scales' codes, and then of the
/// weights'.
struct DequantizeArguments {
  static constexpr int threads = 256, rowsPerBlock = threads / 32;
  static constexpr int sharedBytes = (256 + 16) * sizeof(float);

  DequantizeShape shape;
  int64_t rows;
  const uint32_t *packed;
  void *weights;
  float values[16];
};

/// In `wide` a thread expands a word of eight codes at a time, and in `narrow` one code.
std::unique_ptr<Kernel> createDequantize(Device &device, const DequantizeShape &shape,
                                         KernelEntry<DequantizeArguments> narrow,
                                         KernelEntry<DequantizeArguments> wide);

} // namespace gptc::cuda
