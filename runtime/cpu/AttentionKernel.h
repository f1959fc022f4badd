// Launches attention: decides which tasks there are, and hands each to the vector code that the
// generated source compiled for its head size.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/AttentionMask.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

inline Positions positionsFrom(int64_t first, int64_t count) {
  return {static_cast<int>(first), static_cast<int>(first + count)};
}

/// One head of one sequence, within a larger tensor.
template <typename Element>
struct HeadView {
  Element *data = nullptr;
  int64_t stride = 0;

  Element *row(int64_t position) const { return data + position * stride; }
};

/// The queries [firstQuery, endQuery) of one head against the keys [firstKey, endKey) that they may
/// see. The queries are one block; `firstKey` starts a block.
struct AttentionTask {
  const AttentionShape *shape;
  AttentionMask mask;
  int64_t firstQuery, endQuery, firstKey, endKey;
  HeadView<const float> q, k, v;
  const int32_t *randomKey; ///< Null without dropout.
  uint32_t site;
  int64_t firstRandomRow; ///< The row that `rowKey` takes for the head's query 0.
  void *scratch;          ///< Holds `attentionScratchBytes` bytes.
};

struct ForwardResults {
  HeadView<float> o;
  float *statistics;
};

struct BackwardOperands {
  HeadView<const float> o, gradO;
  const float *statistics;
  HeadView<float> gradQ;        ///< Overwritten, unless it is null.
  HeadView<float> gradK, gradV; ///< Added to, unless they are null.
};

struct AttentionFunctions {
  void (*forward)(const AttentionTask &, const ForwardResults &);
  void (*backward)(const AttentionTask &, const BackwardOperands &);
};

/// The kernel's outputs must not overlap its inputs.
std::unique_ptr<Kernel> makeAttention(Device &device, const AttentionShape &shape,
                                      AttentionFunctions functions);

} // namespace gptc::cpu
