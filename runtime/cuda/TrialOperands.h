// Fills a start-up trial's operands and checksums its results, on the GPU because they can be
// gigabytes in size.
#pragma once

#include "runtime/core/Trial.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/Target.h"

namespace gptc::cuda {

class CudaDevice;

/// A strided matrix in device memory. The gaps between its rows belong to other tensors.
struct TrialMatrix {
  void *data;
  int64_t rows, columns, stride;
  ElementType type;
  /// Fill values are uniform in [-spread, spread), or NaN if `spread` is NaN. Integers start at 0.
  float spread;
};

/// The arguments of the fill and checksum kernels. A block takes `perBlock` consecutive elements.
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
