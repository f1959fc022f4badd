// Which rows an attention block owns, and where a head's rows lie in memory.
#pragma once

#include "runtime/cuda/Attention.h"
#include "runtime/cuda/Platform.h"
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

/// One query head of one sequence, with its key head. Positions count from the sequence's start.
template <int HeadSize, typename T, Attends To>
class AttentionHead {
public:
  GPTC_DEVICE AttentionHead(const AttentionInputs &inputs, int sample, int head)
      : inputs(inputs), sample(sample), head(head),
        keyHead(head / static_cast<int>(inputs.shape.heads / inputs.shape.keyHeads)),
        offset(To == Attends::Cache ? loadAligned<int32_t>(inputs.queryOffset) : 0) {}

  /// The position of the sequence's first query.
  GPTC_DEVICE int queryOffset() const { return offset; }
  GPTC_DEVICE int length() const { return offset + static_cast<int>(inputs.shape.sequence); }
  GPTC_DEVICE AttentionMask mask() const {
    if constexpr (To == Attends::Document)
      return {inputs.documentStarts + sample * inputs.shape.sequence, length() - 1};
    else
      return {};
  }

  /// The start of the first tile of `Step` keys that the queries from `query` on can see.
  template <int Step>
  GPTC_DEVICE int firstKeyTile(int query) const {
    return mask().keysOf({query, query + 1}).begin / Step * Step;
  }

  /// `queryRows` returns the tile at `position` of a tensor shaped like Q; `keyRows`, like K.
  template <typename Void>
  GPTC_DEVICE auto queryRows(Void *tensor, int64_t stride, int position) const {
    return rowsOf(typed(tensor) + head * HeadSize, stride, position, offset);
  }
  template <typename Void>
  GPTC_DEVICE auto keyRows(Void *tensor, int64_t stride, int position) const {
    return rowsOf(typed(tensor) + keyHead * HeadSize, stride, position, 0);
  }

  GPTC_DEVICE auto q(int position) const {
    return queryRows(inputs.q, inputs.shape.strideQ, position);
  }
  GPTC_DEVICE auto k(int position) const {
    return keyRows(inputs.k, inputs.shape.strideK, position);
  }
  GPTC_DEVICE auto v(int position) const {
    return keyRows(inputs.v, inputs.shape.strideV, position);
  }

  /// A query's index in the statistics and the records.
  GPTC_DEVICE int64_t indexOf(int query) const {
    return (sample * inputs.shape.heads + head) * inputs.shape.sequence + (query - offset);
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

  template <typename Element>
  GPTC_DEVICE TileRows<Element> rowsOf(Element *ofHead, int64_t stride, int position,
                                       int firstPosition) const {
    return {ofHead + (sample * inputs.shape.sequence + (position - firstPosition)) * stride, stride,
            length() - position};
  }

  int sample, head, keyHead, offset;
};

} // namespace gptc::cuda
