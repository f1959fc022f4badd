// The host side of tiled causal attention.
#pragma once

#include "runtime/cuda/Entry.h"
#include "runtime/train/Program.h"
#include "support/KernelShapes.h"

namespace gptc::cuda {

/// A block owns this many queries or keys of one head, and visits the others as many at a time.
inline constexpr int attentionTile = 64;
inline constexpr int attentionThreads = 256;

struct AttentionInputs {
  AttentionShape shape;
  int tiles; ///< In a sequence.
  const float *q, *k, *v;
  const int32_t *randomKey; ///< Null without dropout.
  uint32_t site;
};

struct AttentionOutputs {
  float *o, *statistics;
};

struct AttentionGradients {
  const float *o, *statistics, *gradO;
  float *gradQ, *gradK, *gradV;
  float *deltas; ///< O · dO for each query, laid out as the statistics are.
};

struct AttentionEntries {
  KernelEntry<AttentionInputs, AttentionOutputs> forward;
  KernelEntry<AttentionInputs, AttentionGradients> queryGradient, keyValueGradient;
  int sharedBytes;
};

std::unique_ptr<Kernel> createAttention(Device &device, const AttentionShape &shape,
                                        const AttentionEntries &entries);

} // namespace gptc::cuda
