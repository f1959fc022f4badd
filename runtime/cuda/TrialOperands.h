// Fills a trial's operands and sums up its results on the GPU, where gigabytes take milliseconds.
#pragma once

#include "runtime/core/Trial.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/Target.h"

namespace gptc::cuda {

class CudaDevice;

/// Rows in device memory. What lies between them belongs to other tensors.
struct TrialMatrix {
  void *data;
  int64_t rows, columns, stride;
  ElementType type;
  float spread; ///< It is filled evenly from -spread to spread, or with NaN if this is NaN.
};

/// The argument of both kernels. A block takes `perBlock` consecutive elements.
struct TrialArguments {
  static constexpr int threads = Checksum::group;

  TrialMatrix matrix;
  int64_t perBlock;
  uint64_t seed;
  Checksum *checksums; ///< One for each thread.
};

struct TrialKernels {
  KernelEntry<TrialArguments> fill, checksum;
};

/// Sets the trial's `fillOperands` and `readChecksums`. The call's workspace is filled with NaN.
void setOperands(Trial &trial, CudaDevice &device, std::vector<TrialMatrix> inputs,
                 const std::vector<TrialMatrix> &outputs, const Call &call, int64_t workspaceBytes);

/// The largest relative error of one rounding to this type.
constexpr double roundingError(ElementType type) {
  return type == ElementType::BF16 ? 0x1p-8 : type == ElementType::F16 ? 0x1p-11 : 0x1p-24;
}

} // namespace gptc::cuda
