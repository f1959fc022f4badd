// What the compiler and the runtime must agree on for attention over a key-value cache.
#pragma once

#include "support/base/HostDevice.h"
#include "support/contract/KernelShapes.h"

namespace gptc {

/// Causal attention for `queries` consecutive tokens of one sequence. Their keys and values are
/// stored in the cache first, and each query then sees the cache up to its own position. Later
/// positions of the cache are never read.
///
/// Inputs: Q, K and V as in `AttentionShape`, and the first token's position (int32), which is at
/// most `capacity - queries`. Outputs: O, and the cache. The cache has room for the keys and values
/// of `capacity` positions, in an order that each target chooses.
struct CachedAttentionShape {
  /// A single query splits the keys into parts of this many, so that even a few heads give enough
  /// parallel work. The parts are merged in order.
  static constexpr int partKeys = 128;

  int64_t queries, capacity, heads, keyHeads, headSize;
  float scale;
  int64_t strideQ, strideK, strideV, strideO;
  ElementType type = ElementType::F32;

  GPTC_FIELDS(queries, capacity, heads, keyHeads, headSize, scale, strideQ, strideK, strideV,
              strideO, type)

  GPTC_HOST_DEVICE int64_t parts() const { return (capacity + partKeys - 1) / partKeys; }
  /// A part's record in the workspace is `headSize` sums of values, weighted by exp(score - m),
  /// then the part's largest score m, and then the sum of the weights. Returns its offset in
  /// floats.
  GPTC_HOST_DEVICE int64_t recordOf(int64_t head, int64_t part) const {
    return (head * parts() + part) * (headSize + 2);
  }

  /// What the tiled kernels take for several queries, if the cache's rows are `cacheStride` apart.
  AttentionShape tiled(int64_t cacheStride) const {
    return {.sequence = queries,
            .heads = heads,
            .keyHeads = keyHeads,
            .headSize = headSize,
            .scale = scale,
            .dropout = 0,
            .backward = false,
            .strideQ = strideQ,
            .strideK = cacheStride,
            .strideV = cacheStride,
            .strideO = strideO,
            .type = type};
  }

  /// The bytes that start the workspace: a single query's records, or the tiled kernels'
  /// statistics.
  int64_t resultBytes() const {
    return roundUp((queries == 1 ? recordOf(heads, 0) : heads * queries) * 4, bufferAlignment);
  }
};

int64_t cpuWorkspaceBytes(const CachedAttentionShape &shape, int threads);

} // namespace gptc
