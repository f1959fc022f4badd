// The host side of tiled causal attention, with or without tensor cores.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/CudaWorkspace.h"

namespace gptc::cuda {

/// Tensors hold elements of `shape.type`.
struct AttentionInputs {
  AttentionShape shape;
  int tiles; ///< The number of query or key tiles that one sequence is divided into.
  const void *q, *k, *v;
  const int32_t *randomKey; ///< Null without dropout.
  uint32_t site;
  const int32_t *documentStarts; ///< Null without documents.
  const int32_t *queryOffset;    ///< With a cache, the position of Q's row 0. Otherwise null.
  int capacity;                  ///< With a cache, the rows of K and V.
  const void *sinks;             ///< Null without sinks.
};

struct AttentionOutputs {
  void *o;
  float *statistics;
};

struct AttentionGradients {
  const void *o, *gradO;
  const float *statistics;
  void *gradQ, *gradK, *gradV;
  /// Workspace that the dQ kernel writes and the dK/dV kernel reads: up to `cudaQueryRecordBytes`
  /// per query, indexed like `statistics`.
  void *records;
  float *sinkTerms; ///< Null without sinks.
};

/// One attention kernel and its launch shape. Each tile of `ownRows` queries or keys of one head is
/// computed by `parts` blocks.
template <typename Results>
struct AttentionPass {
  KernelEntry<AttentionInputs, Results> entry{};
  int ownRows = 0, threads = 0, sharedBytes = 0, parts = 1;
};

/// Only the kernels for the shape's direction, forward or backward, need to be set.
struct AttentionPasses {
  AttentionPass<AttentionOutputs> forward;
  AttentionPass<AttentionGradients> queryGradient, keyValueGradient;
  std::string description;
};

std::unique_ptr<Kernel> createAttention(Device &device, const AttentionShape &shape,
                                        const AttentionPasses &passes);

/// Returns the most shared memory that one block can opt in to.
int sharedBytesLimit(Device &device);

} // namespace gptc::cuda
