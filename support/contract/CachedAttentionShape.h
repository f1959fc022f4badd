// What the compiler and the runtime must agree on for attention over a key-value cache.
#pragma once

#include "support/contract/AttentionMask.h"
#include "support/contract/KernelShapes.h"

namespace gptc {

/// Causal attention for `queries` consecutive tokens of one sequence. Their keys and values are
/// stored in the cache first, and each query then sees the cache up to its own position. Later
/// positions of the cache are never read.
///
/// Inputs: Q, K and V as in `AttentionShape`, the first token's position (int32), and any sinks.
/// Outputs: O, and the cache. The cache has slots for the keys and values of `capacity` positions,
/// in an order that each target chooses. Either it has a slot for every position, or it is a ring
/// of `ringCapacity`, in which a position takes the slot of the one `capacity` before it.
struct CachedAttentionShape {
  /// A single query splits the keys into parts of this many, so that even a few heads give enough
  /// parallel work. The parts are merged in order.
  static constexpr int partKeys = 128;

  int64_t queries, capacity, heads, keyHeads, headSize;
  float scale;
  int64_t strideQ, strideK, strideV, strideO;
  ElementType type = ElementType::F32;
  int64_t valueSize = headSize;
  int32_t window = 0;
  float softcap = 0;
  bool sinks = false;

  GPTC_FIELDS(queries, capacity, heads, keyHeads, headSize, scale, strideQ, strideK, strideV,
              strideO, type, valueSize, window, softcap, sinks)

  /// Room for all that a launch of `queries` sees. It is a whole number of parts, so that neither a
  /// part nor a tile of keys wraps around.
  static constexpr int64_t ringCapacity(int64_t window, int64_t queries) {
    return roundUp(window + queries - 1, partKeys);
  }
  GPTC_HOST_DEVICE int64_t slotOf(int64_t position) const { return position % capacity; }
  GPTC_HOST_DEVICE AttentionMask mask() const { return {nullptr, 0, window}; }

  /// The most parts that a query sees. A window may start anywhere in its first part.
  GPTC_HOST_DEVICE int64_t parts() const {
    return ((window ? window + partKeys - 1 : capacity) + partKeys - 1) / partKeys;
  }
  GPTC_HOST_DEVICE int partsSeenBy(int query) const {
    return query / partKeys - mask().firstKeyOf(query) / partKeys + 1;
  }
  /// Counts from the first part that `query` sees. Past the last one, `end <= begin`.
  GPTC_HOST_DEVICE Positions keysOfPart(int query, int part) const {
    const int first = mask().firstKeyOf(query), start = (first / partKeys + part) * partKeys;
    return {part ? start : first, start + partKeys <= query ? start + partKeys : query + 1};
  }
  /// A part's record in the workspace is `valueSize` sums of values, weighted by exp(score - m),
  /// then the part's largest score m, and then the sum of the weights. Returns its offset in
  /// floats.
  GPTC_HOST_DEVICE int64_t recordOf(int64_t head, int64_t part) const {
    return (head * parts() + part) * (valueSize + 2);
  }

  /// What the tiled kernels take for several queries, if a row of the cache has `rowHeads` heads.
  AttentionShape tiled(int64_t rowHeads) const {
    return {.sequence = queries,
            .heads = heads,
            .keyHeads = keyHeads,
            .headSize = headSize,
            .scale = scale,
            .dropout = 0,
            .backward = false,
            .strideQ = strideQ,
            .strideK = rowHeads * headSize,
            .strideV = rowHeads * valueSize,
            .strideO = strideO,
            .type = type,
            .valueSize = valueSize,
            .window = window,
            .softcap = softcap,
            .sinks = sinks};
  }

  /// The bytes that start the workspace: a single query's records, or the tiled kernels'
  /// statistics.
  int64_t resultBytes() const {
    return roundUp((queries == 1 ? recordOf(heads, 0) : heads * queries) * 4, bufferAlignment);
  }
};

int64_t cpuWorkspaceBytes(const CachedAttentionShape &shape, int threads);

} // namespace gptc
