// Launches attention: decides which tasks there are, and hands each to the vector code that the
// generated source compiled for its head size.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cpu/Elements.h"
#include "support/contract/AttentionMask.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

inline Positions positionsFrom(int64_t first, int64_t count) {
  return {static_cast<int>(first), static_cast<int>(first + count)};
}

/// One head of one sequence, within a larger tensor.
template <typename Void>
struct HeadView {
  Void *data = nullptr;
  int64_t stride = 0; ///< In bytes.

  template <typename Element>
  Element *row(int64_t position) const {
    return static_cast<Element *>(advance(data, position * stride));
  }
};

/// The queries [firstQuery, endQuery) of one head against the keys [firstKey, endKey) that they may
/// see. The queries are at most one block; `firstKey` starts a block.
struct AttentionTask {
  const AttentionShape *shape;
  AttentionMask mask;
  int64_t firstQuery, endQuery, firstKey, endKey;
  HeadView<const void> q, k, v;
  const int32_t *randomKey; ///< Null without dropout.
  uint32_t site;
  int64_t firstRandomRow; ///< The row that `rowKey` takes for the head's query 0.
  void *scratch;          ///< Holds `attentionTileBytes` bytes.
  /// In the forward pass, the position of row 0 of Q, O and the statistics. The keys before it come
  /// from a key-value cache.
  int64_t queryOffset = 0;
  /// With a cache, its capacity. A key's row of K and V is then its position modulo this.
  int64_t keyRows = 0;
  const void *sink = nullptr; ///< Null, or the head's sink.

  int64_t rowOfKey(int64_t position) const { return keyRows ? position % keyRows : position; }
};

struct ForwardResults {
  HeadView<void> o;
  float *statistics;
};

struct BackwardOperands {
  HeadView<const void> o, gradO;
  const float *statistics;
  HeadView<void> gradQ;         ///< Overwritten, unless it is null.
  HeadView<void> gradK, gradV;  ///< F32, or null. Their row 0 is `firstSummedKey`.
  HeadView<void> gradSink = {}; ///< One float in each row, or null. It is written with `gradQ`.
  int64_t firstSummedKey = 0;
  int64_t firstFreshKey = 0; ///< Earlier keys' rows are added to, and the rest overwritten.
};

struct AttentionFunctions {
  void (*forward)(const AttentionTask &, const ForwardResults &);
  void (*backward)(const AttentionTask &, const BackwardOperands &);
  /// Each rounds `count` rows of f32 sums to the tensors' type. Null if that is F32.
  using Narrow = void (*)(HeadView<void> sums, HeadView<void> head, int64_t count);
  Narrow narrowKeys, narrowValues;
};

/// The kernel's outputs must not overlap its inputs.
std::unique_ptr<Kernel> makeAttention(Device &device, const AttentionShape &shape,
                                      AttentionFunctions functions);

} // namespace gptc::cpu
