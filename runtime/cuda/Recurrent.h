// The host side of the kernels that run along a sequence. Only the kernels read a cached launch's
// position, so a CUDA graph can replay it at any position.
#pragma once

#include "runtime/core/RecurrentOperands.h"
#include "runtime/cuda/Entry.h"

namespace gptc::cuda {

inline constexpr int convThreads = 128;

/// A thread takes one channel of this many rows. A cached launch has one part, so that no thread
/// replaces the cache while another reads it.
GPTC_HOST_DEVICE inline int64_t convPartRows(const CausalConvShape &shape) {
  return shape.cached ? shape.sequence : CausalConvShape::partRows;
}

using ConvEntry = KernelEntry<CausalConvOperands>;

/// `addParts` takes a thread for each channel, and runs only for the weight's gradient.
std::unique_ptr<Kernel> createCausalConv(Device &device, const CausalConvShape &shape,
                                         ConvEntry parts, ConvEntry addParts);

struct DeltaArguments {
  static constexpr int threads = 256;

  GatedDeltaRuleOperands operands;
  CudaDeltaRecord record;
  char *records;
};

/// One of the delta rule's kernels, and what it takes a block for. A *slab* is 64 columns.
struct DeltaStage {
  enum class Blocks { HeadChunks, HeadValueSlabs, KeyHeadChunkSlabs };

  Blocks blocks;
  KernelEntry<DeltaArguments> entry;
};

std::unique_ptr<Kernel> createGatedDeltaRule(Device &device, const GatedDeltaRuleShape &shape,
                                             std::initializer_list<DeltaStage> stages,
                                             int sharedBytes, bool tensorCores);

} // namespace gptc::cuda
