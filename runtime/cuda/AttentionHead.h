// Which rows an attention block owns, and where a head's rows lie in memory.
#pragma once

#include "runtime/cuda/Attention.h"
#include "runtime/cuda/AttentionVariant.h"
#include "runtime/cuda/Vector.h"
#include "support/base/Random.h"
#include "support/contract/AttentionMask.h"

namespace gptc::cuda {

/// Whether a block owns (computes the results for) a tile of queries or a tile of keys. It then
/// visits (loops over) the tiles of the other kind.
enum class Owner { Queries, Keys };

/// Maps `blockIdx` to the tile that the block owns. A head's tiles are adjacent in the grid, so
/// they share its keys in the cache. The tiles with the most work under the causal mask come first,
/// so the cheap tiles fill the gaps at the end of the launch.
template <Owner Own, int Rows, int Parts = 1>
struct OwnTile {
  GPTC_DEVICE explicit OwnTile(const AttentionInputs &inputs) : part(blockIdx.x % Parts) {
    const auto heads =
        static_cast<uint32_t>(Own == Owner::Queries ? inputs.shape.heads : inputs.shape.keyHeads);
    const uint32_t number = blockIdx.x / Parts;
    const int tile = number % inputs.tiles;
    sample = number / inputs.tiles / heads;
    head = number / inputs.tiles % heads;
    position = (Own == Owner::Queries ? inputs.tiles - 1 - tile : tile) * Rows;
  }

  int part, sample, head, position;
};

/// A tile of one head's rows in global memory. Rows from index `count` on are past the end of the
/// sequence.
template <typename Element>
struct TileRows {
  Element *data;
  int64_t stride;
  int count;
};

/// The derivative of tanh, from its result. It is 0 where a mask has replaced that with -∞.
GPTC_DEVICE float tanhSlope(float tanh) { return fmaxf(1 - tanh * tanh, 0); }

/// One query head of one sequence, with its key head. Positions count from the sequence's start.
template <typename Variant>
class AttentionHead {
  using T = typename Variant::Element;

public:
  GPTC_DEVICE AttentionHead(const AttentionInputs &inputs, int sample, int head)
      : inputs(inputs), sample(sample), head(head),
        keyHead(head / static_cast<int>(inputs.shape.heads / inputs.shape.keyHeads)),
        offset(Variant::attends == Attends::Cache ? loadAligned<int32_t>(inputs.queryOffset) : 0) {}

  /// The position of the sequence's first query.
  GPTC_DEVICE int queryOffset() const { return offset; }
  GPTC_DEVICE int length() const { return offset + static_cast<int>(inputs.shape.sequence); }
  GPTC_DEVICE AttentionMask mask() const {
    const int window = Variant::window ? inputs.shape.window : 0;
    if constexpr (Variant::attends == Attends::Document)
      return {inputs.documentStarts + sample * inputs.shape.sequence, length() - 1, window};
    else
      return {nullptr, 0, window};
  }

  /// The start of the first tile of `Step` keys that the queries from `query` on can see.
  template <int Step>
  GPTC_DEVICE int firstKeyTile(int query) const {
    return mask().keysOf({query, query + 1}).begin / Step * Step;
  }

  /// Each returns the tile at `position` of a tensor shaped like Q, O, K or V, in that order.
  template <typename Void>
  GPTC_DEVICE auto queryRows(Void *tensor, int64_t stride, int position) const {
    return rowsOf(typed(tensor) + head * Variant::headSize, stride, position, offset);
  }
  template <typename Void>
  GPTC_DEVICE auto outputRows(Void *tensor, int64_t stride, int position) const {
    return rowsOf(typed(tensor) + head * Variant::valueSize, stride, position, offset);
  }
  template <typename Void>
  GPTC_DEVICE auto keyRows(Void *tensor, int64_t stride, int position) const {
    return rowsOf(typed(tensor) + keyHead * Variant::headSize, stride, position,
                  keyOffset(position));
  }
  template <typename Void>
  GPTC_DEVICE auto valueRows(Void *tensor, int64_t stride, int position) const {
    return rowsOf(typed(tensor) + keyHead * Variant::valueSize, stride, position,
                  keyOffset(position));
  }

  GPTC_DEVICE auto q(int position) const {
    return queryRows(inputs.q, inputs.shape.strideQ, position);
  }
  GPTC_DEVICE auto k(int position) const {
    return keyRows(inputs.k, inputs.shape.strideK, position);
  }
  GPTC_DEVICE auto v(int position) const {
    return valueRows(inputs.v, inputs.shape.strideV, position);
  }

  /// A query's index in the statistics and the records.
  GPTC_DEVICE int64_t indexOf(int query) const {
    return (sample * inputs.shape.heads + head) * inputs.shape.sequence + (query - offset);
  }

  GPTC_DEVICE float sink() const { return loadScalar(typed(inputs.sinks) + head); }
  /// `delta` is the query's O · dO.
  GPTC_DEVICE void storeSinkTerm(const AttentionGradients &gradients, int query,
                                 float delta) const {
    const float probability = expf(sink() - loadScalar(gradients.statistics + indexOf(query)));
    gradients.sinkTerms[(sample * inputs.shape.sequence + query) * inputs.shape.heads + head] =
        -probability * delta;
  }

  /// Returns the random key from which a query's dropout mask is drawn.
  GPTC_DEVICE uint64_t randomKeyOf(int query) const {
    const int64_t rows = inputs.shape.heads * inputs.shape.sequence;
    const int32_t parts = inputs.shape.headParts;
    return rowKey(inputs.randomKey, inputs.site,
                  wholeRow(inputs.randomKey, indexOf(query), sample, rows, parts), rows * parts);
  }

protected:
  const AttentionInputs &inputs;

private:
  static GPTC_DEVICE T *typed(void *tensor) { return static_cast<T *>(tensor); }
  static GPTC_DEVICE const T *typed(const void *tensor) { return static_cast<const T *>(tensor); }

  /// The position that row 0 of K and V stands for, in the turn of a ring that holds `position`.
  GPTC_DEVICE int keyOffset(int position) const {
    constexpr bool ring = Variant::attends == Attends::Cache && Variant::window;
    return ring ? position - position % inputs.capacity : 0;
  }

  template <typename Element>
  GPTC_DEVICE TileRows<Element> rowsOf(Element *ofHead, int64_t stride, int position,
                                       int firstPosition) const {
    return {ofHead + (sample * inputs.shape.sequence + (position - firstPosition)) * stride, stride,
            length() - position};
  }

  int sample, head, keyHead, offset;
};

} // namespace gptc::cuda
