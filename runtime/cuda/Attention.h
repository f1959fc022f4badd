// The host side of tiled causal attention, with or without tensor cores.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/CudaWorkspace.h"

namespace gptc::cuda {

/// Tensors hold elements of `shape.type`.
struct AttentionInputs {
  AttentionShape shape;
  int tiles; ///< That blocks own, in a sequence.
  const void *q, *k, *v;
  const int32_t *randomKey; ///< Null without dropout.
  uint32_t site;
};

struct AttentionOutputs {
  void *o;
  float *statistics;
};

struct AttentionGradients {
  const void *o, *gradO;
  const float *statistics;
  void *gradQ, *gradK, *gradV;
  void *records; ///< Up to `cudaQueryRecordBytes` for each query, in the statistics' order.
};

/// A kernel in which `parts` blocks share each tile of `ownRows` queries or keys of one head.
template <typename Results>
struct AttentionPass {
  KernelEntry<AttentionInputs, Results> entry{};
  int ownRows = 0, threads = 0, sharedBytes = 0, parts = 1;
};

/// Only the passes of one direction need be there.
struct AttentionPasses {
  AttentionPass<AttentionOutputs> forward;
  AttentionPass<AttentionGradients> queryGradient, keyValueGradient;
  std::string description;
};

std::unique_ptr<Kernel> createAttention(Device &device, const AttentionShape &shape,
                                        const AttentionPasses &passes);

/// The most shared memory that one block can have.
int sharedBytesLimit(Device &device);

} // namespace gptc::cuda
