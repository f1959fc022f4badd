// What the forward and backward passes of attention share: moving heads in and out of tiles, the
// three GEMM shapes, the mask and dropout.
//
// Scores are held as [key, query]. Each query then has a lane of its own, so softmax needs no
// reduction across lanes, and K and V are only ever broadcast, so they need no transposing.
#pragma once

#include "runtime/cpu/AttentionKernel.h"
#include "runtime/cpu/Rows.h"
#include "runtime/cpu/Tiles.h"

namespace gptc::cpu::attention {

inline constexpr int panelsPerBlock = queryBlock / queryPanel;
static_assert(queryBlock % keyBlock == 0 && keyBlock % queryPanel == 0);

using ScoreTile = Tile<keyBlock, queryPanel>;

/// A panel of queries, and the keys of one block that any of them sees.
struct ScoreBlock {
  int64_t firstQuery, firstKey;
  int queries, keys;
};

/// Calls `function(panel, firstQuery, queries)` for each of the task's panels.
template <typename Function>
GPTC_INLINE void forEachPanel(const AttentionTask &task, const Function &function) {
  int panel = 0;
  for (int64_t first = task.firstQuery; first < task.endQuery; first += queryPanel)
    function(panel++, first, countUpTo(queryPanel, task.endQuery - first));
}

/// Calls `function(panel, ScoreBlock)` for each panel that sees any key of the key block that
/// starts at `firstKey`.
template <typename Function>
GPTC_INLINE void forEachScoreBlock(const AttentionTask &task, int64_t firstKey,
                                   const Function &function) {
  forEachPanel(task, [&](int panel, int64_t firstQuery, int queries) {
    const Positions panelQueries = positionsFrom(firstQuery, queries);
    if (task.mask.showsAny(panelQueries, positionsFrom(firstKey, keyBlock)))
      function(panel,
               ScoreBlock{firstQuery, firstKey, queries,
                          countUpTo(keyBlock, task.mask.keysOf(panelQueries).end - firstKey)});
  });
}

/// Turns each score z into cap · tanh(z / cap).
[[gnu::noinline]] inline void capScores(float cap, ScoreTile &scores, const ScoreBlock &block) {
  const float inverse = 1 / cap;
  for (int i = 0; i < block.keys * queryPanel; i += vectorLanes)
    store(scores[0] + i, cap * math::tanh(load(scores[0] + i) * inverse));
}

/// Sets the masked scores to -inf.
inline void maskScores(const AttentionMask &mask, ScoreTile &scores, const ScoreBlock &block) {
  const Positions panel = positionsFrom(block.firstQuery, queryPanel);
  if (!mask.hidesAny(panel, positionsFrom(block.firstKey, block.keys)))
    return;
  for (int query = 0; query < queryPanel; query += vectorLanes) {
    const int first = panel.begin + query;
    const Ints queries = laneNumbers() + first;
    Ints firstKeys{};
    if (!mask.isCausal())
      for (int lane = 0; lane < vectorLanes; ++lane)
        firstKeys[lane] = mask.firstKeyOf(first + lane);
    const int firstShared = firstKeys[vectorLanes - 1];
    for (int row = 0; row < block.keys; ++row) {
      const int key = static_cast<int>(block.firstKey) + row;
      if (key >= firstShared && key <= first)
        continue;
      const auto hidden = (queries < key) | (firstKeys > key);
      store(scores[row] + query, hidden ? splat(-infinity) : load(scores[row] + query));
    }
  }
}

/// What dropout multiplies a block's probabilities by: 0 or 1 / (1 - rate).
struct Dropout {
  [[gnu::noinline]] void draw(const AttentionTask &task, const ScoreBlock &block) {
    const AttentionShape &shape = *task.shape;
    const Floats kept = splat(1.0F / (1.0F - shape.dropout));
    const int64_t rows = shape.heads * shape.sequence;
    const int64_t firstRow = wholeRow(task.randomKey, task.firstRandomRow,
                                      task.firstRandomRow / rows, rows, shape.headParts);
    // The generator vectorises along the keys of one query.
    for (int query = 0; query < queryPanel; ++query) {
      const uint64_t key = rowKey(task.randomKey, task.site, firstRow + block.firstQuery + query,
                                  rows * shape.headParts);
      for (int column = 0; column < block.keys; column += vectorLanes) {
        const Ints columns = laneNumbers() + static_cast<int32_t>(block.firstKey + column);
        store(byQuery[query] + column,
              math::uniform(key, columns) < shape.dropout ? Floats{} : kept);
      }
    }
    transpose(byQuery[0], keyBlock, factors[0], queryPanel, queryPanel, block.keys);
  }

  Tile<queryPanel, keyBlock> byQuery;
  ScoreTile factors;
};

/// Loads without prefetching. `Lanes::load` would prefetch the rest of the row, which belongs to
/// other heads.
template <int Count, typename Element>
GPTC_INLINE Floats loadAt(Lanes<Count> lanes, const Element *row) {
  return load<Count>(row + lanes.first);
}

template <typename Element>
float loadSink(const void *sink) {
  return load<1>(static_cast<const Element *>(sink))[0];
}

/// For the tensors whose heads have `HeadSize` elements. The tiles hold floats, whatever the
/// tensors' `Element`. One queue prefetches keys and values, as rows of `AheadSize` elements.
template <int HeadSize, typename Element, int AheadSize = HeadSize>
struct HeadTiles {
  static constexpr int padded = paddedHeadSize(HeadSize);

  using KeyTile = Tile<keyBlock, padded>;          ///< [key, feature]
  using QueryTile = Tile<queryPanel, padded>;      ///< [query, feature]
  using TransposedTile = Tile<padded, queryPanel>; ///< [feature, query]
  using Ahead = RowsAhead<AheadSize * sizeof(Element)>;

  template <typename Body>
  GPTC_INLINE static void sweep(const Body &body) {
    Team<HeadSize>({}).sweep(body);
  }

  /// Copies `count` rows from `first` on, times `factor`, and fills their padding with zeros.
  [[gnu::noinline]] static void read(HeadView<const void> head, int64_t first, int count,
                                     float factor, float *tile) {
    for (int row = 0; row < count; ++row, tile += padded) {
      const auto *source = head.row<const Element>(first + row);
      sweep([&](auto lanes) { store(tile + lanes.first, loadAt(lanes, source) * factor); });
      for (int column = roundUp(HeadSize, vectorLanes); column < padded; column += vectorLanes)
        store(tile + column, Floats{});
    }
  }

  /// Reads the block at `first` of the task's keys or values, and queues the next block in `ahead`.
  /// Returns the number of rows read.
  static int readKeys(const AttentionTask &task, HeadView<const void> head, int64_t first,
                      KeyTile &tile, Ahead &ahead) {
    const int keys = countUpTo(keyBlock, task.endKey - first);
    read(head, task.rowOfKey(first), keys, 1.0F, tile[0]);
    ahead.add(head.data, head.stride, task.rowOfKey(first + keys),
              countUpTo(keyBlock, task.endKey - first - keys));
    return keys;
  }

  /// Reads a panel in both layouts. Queries past the end of the sequence are zeros.
  static void readPanel(HeadView<const void> head, int64_t first, int count, float factor,
                        QueryTile &tile, TransposedTile &transposed) {
    if (count < queryPanel)
      tile.clear();
    read(head, first, count, factor, tile[0]);
    transpose(tile[0], padded, transposed[0], queryPanel, queryPanel, HeadSize);
  }

  /// Writes `count` queries of `transposed`, each times `factorOf(query)`, by way of `staging`.
  template <typename Factor>
  static void writePanel(const TransposedTile &transposed, QueryTile &staging, HeadView<void> head,
                         int64_t first, int count, const Factor &factorOf) {
    transpose(transposed[0], queryPanel, staging[0], padded, HeadSize, queryPanel);
    for (int query = 0; query < count; ++query) {
      auto *destination = head.row<Element>(first + query);
      const float factor = factorOf(query);
      sweep([&](auto lanes) { lanes.store(destination, loadAt(lanes, staging[query]) * factor); });
    }
  }

  /// Adds the tile to `count` rows of sums from `first` on, or overwrites them if they are `fresh`.
  [[gnu::noinline]] static void addKeys(const KeyTile &tile, HeadView<void> sums, int64_t first,
                                        int count, bool fresh) {
    for (int key = 0; key < count; ++key) {
      auto *total = sums.row<float>(first + key);
      sweep([&](auto lanes) {
        lanes.store(total, (fresh ? Floats{} : loadAt(lanes, total)) + loadAt(lanes, tile[key]));
      });
    }
  }

  static void narrow(HeadView<void> sums, HeadView<void> head, int64_t count) {
    for (int64_t key = 0; key < count; ++key)
      sweep([&](auto lanes) {
        lanes.store(head.row<Element>(key), loadAt(lanes, sums.row<float>(key)));
      });
  }

  /// scores[key, query] = keys[key, :] · queries[:, query]
  static void score(const KeyTile &keys, const TransposedTile &queries, const ScoreBlock &block,
                    ScoreTile &scores, Ahead &ahead) {
    multiply<padded, 1, queryPanel>(keys[0], queries[0], scores[0], block.keys, HeadSize,
                                    queryPanel, /*accumulate=*/false, ahead);
  }

  /// What the softmax takes: the scores, capped and then masked.
  static void logits(const AttentionTask &task, const KeyTile &keys, const TransposedTile &queries,
                     const ScoreBlock &block, ScoreTile &scores, Ahead &ahead) {
    score(keys, queries, block, scores, ahead);
    if (task.shape->softcap > 0)
      capScores(task.shape->softcap, scores, block);
    maskScores(task.mask, scores, block);
  }

  /// total[:, query] += Σ keys[key, :] · weights[key, query]
  static void sumOverKeys(const KeyTile &keys, const ScoreTile &weights, const ScoreBlock &block,
                          TransposedTile &total, Ahead &ahead) {
    multiply<1, padded, queryPanel>(keys[0], weights[0], total[0], HeadSize, block.keys, queryPanel,
                                    /*accumulate=*/true, ahead);
  }

  /// total[key, :] += Σ weights[key, query] · queries[query, :]. The GEMM works in whole register
  /// blocks, which may extend past `block.keys`, so those rows of `weights` must be zeros.
  static void sumOverQueries(const ScoreTile &weights, const QueryTile &queries,
                             const ScoreBlock &block, KeyTile &total, Ahead &ahead) {
    multiply<queryPanel, 1, padded>(weights[0], queries[0], total[0], block.keys, block.queries,
                                    HeadSize, /*accumulate=*/true, ahead);
  }
};

} // namespace gptc::cpu::attention
