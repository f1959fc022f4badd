// Causal attention in tiles, with an online softmax. The full [query, key] matrix is never stored:
// the backward pass recomputes the probabilities from the saved statistics.
#pragma once

#include "runtime/cpu/AttentionTiles.h"

#include <new>

namespace gptc::cpu {
namespace attention {

/// One thread's scratch memory, and the forward pass on it.
template <int HeadSize, typename Element, int ValueSize>
class Forward {
public:
  static void run(const AttentionTask &task, const ForwardResults &results) {
    static_assert(sizeof(Forward) <= attentionTileBytes(HeadSize, /*backward=*/false));
    (new (task.scratch) Forward)->attend(task, results);
  }

private:
  using Tiles = HeadTiles<HeadSize, Element>;
  using ValueTiles = HeadTiles<ValueSize, Element, HeadSize>;

  struct Panel {
    typename Tiles::TransposedTile q;      ///< Scaled.
    typename ValueTiles::TransposedTile o; ///< Not yet divided by `total`.
    float largest[queryPanel];             ///< The largest score so far.
    float total[queryPanel];               ///< The sum of exp(score - largest).
  };

  void attend(const AttentionTask &task, const ForwardResults &results) {
    // A sink is a first score, which adds to the total and not to O.
    const Floats sink = splat(task.sink ? loadSink<Element>(task.sink) : -infinity);
    forEachPanel(task, [&](int index, int64_t first, int count) {
      Panel &panel = panels[index];
      Tiles::readPanel(task.q, first - task.queryOffset, count, task.shape->scale, staging.q,
                       panel.q);
      panel.o.clear();
      for (int query = 0; query < queryPanel; query += vectorLanes) {
        store(panel.largest + query, atLeast(sink, splat(lowestFloat)));
        store(panel.total + query, splat(task.sink ? 1.0F : 0.0F));
      }
    });

    for (int64_t firstKey = task.firstKey; firstKey < task.endKey; firstKey += keyBlock) {
      ahead.clear();
      Tiles::readKeys(task, task.k, firstKey, k, ahead);
      ValueTiles::readKeys(task, task.v, firstKey, v, ahead);
      forEachScoreBlock(task, firstKey, [&](int index, const ScoreBlock &block) {
        Panel &panel = panels[index];
        Tiles::logits(task, k, panel.q, block, scores, ahead);
        if (task.randomKey)
          dropout.draw(task, block);
        for (int query = 0; query < queryPanel; query += vectorLanes)
          softmax(panel, query, block.keys, task.randomKey != nullptr);
        ValueTiles::sumOverKeys(v, scores, block, panel.o, ahead);
      });
    }

    forEachPanel(task, [&](int index, int64_t first, int count) {
      const Panel &panel = panels[index];
      float statistics[queryPanel], factors[queryPanel];
#pragma GCC unroll 1
      for (int query = 0; query < queryPanel; query += vectorLanes) {
        const Floats total = load(panel.total + query);
        store(statistics + query, load(panel.largest + query) + math::log(total));
        store(factors + query, 1.0F / total);
      }
      const int64_t row = first - task.queryOffset;
      ValueTiles::writePanel(panel.o, staging.o, results.o, row, count,
                             [&](int query) { return factors[query]; });
      __builtin_memcpy(results.statistics + row, statistics, count * sizeof(float));
    });
  }

  /// Turns the scores of one vector of queries into softmax weights, and rescales the panel's
  /// running sums to the new maximum.
  GPTC_INLINE void softmax(Panel &panel, int query, int keys, bool dropping) {
    const Floats before = load(panel.largest + query);
    // Use two running maxima, to halve the chain of dependent instructions.
    Floats even = before, odd = load(scores[keys - 1] + query);
#pragma GCC unroll 1
    for (int key = 0; key + 1 < keys; key += 2) {
      even = atLeast(even, load(scores[key] + query));
      odd = atLeast(odd, load(scores[key + 1] + query));
    }
    const Floats largest = atLeast(even, odd);

    Floats total{};
#pragma GCC unroll 1
    for (int key = 0; key < keys; ++key) {
      const Floats weight = math::boundedExp(load(scores[key] + query) - largest);
      total += weight;
      store(scores[key] + query, dropping ? weight * load(dropout.factors[key] + query) : weight);
    }

    const Floats rescale = math::boundedExp(before - largest);
    store(panel.largest + query, largest);
    store(panel.total + query, load(panel.total + query) * rescale + total);
#pragma GCC unroll 4
    for (int feature = 0; feature < ValueSize; ++feature)
      store(panel.o[feature] + query, load(panel.o[feature] + query) * rescale);
  }

  Panel panels[panelsPerBlock];
  typename Tiles::KeyTile k;
  typename ValueTiles::KeyTile v;
  union {
    typename Tiles::QueryTile q;
    typename ValueTiles::QueryTile o;
  } staging;
  ScoreTile scores;
  Dropout dropout;
  typename Tiles::Ahead ahead;
};

/// One thread's scratch memory, and the backward pass on it.
template <int HeadSize, typename Element, int ValueSize>
class Backward {
public:
  static void run(const AttentionTask &task, const BackwardOperands &operands) {
    static_assert(sizeof(Backward) <= attentionTileBytes(HeadSize, /*backward=*/true));
    (new (task.scratch) Backward)->differentiate(task, operands);
  }

private:
  using Tiles = HeadTiles<HeadSize, Element>;
  using ValueTiles = HeadTiles<ValueSize, Element, HeadSize>;

  struct Panel {
    typename Tiles::QueryTile q; ///< Scaled.
    typename ValueTiles::QueryTile gradO;
    typename Tiles::TransposedTile transposedQ;
    typename ValueTiles::TransposedTile transposedGradO;
    typename Tiles::TransposedTile gradQ;
    float statistics[queryPanel];
    float meanGradient[queryPanel]; ///< O · dO, which equals Σ probability · its gradient.
  };

  void differentiate(const AttentionTask &task, const BackwardOperands &operands) {
    forEachPanel(task, [&](int index, int64_t first, int count) {
      readPanel(task, operands, first, count, panels[index]);
    });

    for (int64_t firstKey = task.firstKey; firstKey < task.endKey; firstKey += keyBlock) {
      ahead.clear();
      const int keys = Tiles::readKeys(task, task.k, firstKey, k, ahead);
      ValueTiles::readKeys(task, task.v, firstKey, v, ahead);
      const int64_t firstSum = firstKey - operands.firstSummedKey;
      if (operands.gradK.data) {
        ahead.add(operands.gradK.data, operands.gradK.stride, firstSum, keys);
        ahead.add(operands.gradV.data, operands.gradV.stride, firstSum, keys);
      }
      gradK.clear(keys);
      gradV.clear(keys);
      forEachScoreBlock(task, firstKey, [&](int index, const ScoreBlock &block) {
        Panel &panel = panels[index];
        differentiateScores(task, block, panel);
        if (operands.gradQ.data)
          Tiles::sumOverKeys(k, gradients, block, panel.gradQ, ahead);
        if (operands.gradK.data) {
          Tiles::sumOverQueries(gradients, panel.q, block, gradK, ahead);
          ValueTiles::sumOverQueries(scores, panel.gradO, block, gradV, ahead);
        }
      });
      if (operands.gradK.data) {
        const bool fresh = firstKey >= operands.firstFreshKey;
        Tiles::addKeys(gradK, operands.gradK, firstSum, keys, fresh);
        ValueTiles::addKeys(gradV, operands.gradV, firstSum, keys, fresh);
      }
    }

    if (operands.gradQ.data)
      forEachPanel(task, [&](int index, int64_t first, int count) {
        Tiles::writePanel(panels[index].gradQ, panels[index].q, operands.gradQ, first, count,
                          [&](int) { return task.shape->scale; });
        if (task.sink)
          writeSinkGradients(loadSink<Element>(task.sink), panels[index], operands.gradSink, first,
                             count);
      });
  }

  /// As for any score, but the sink's probability has no gradient of its own.
  static void writeSinkGradients(float sink, const Panel &panel, HeadView<void> terms,
                                 int64_t first, int count) {
    for (int query = 0; query < count; ++query)
      *terms.row<float>(first + query) =
          -math::exp(sink - panel.statistics[query]) * panel.meanGradient[query];
  }

  static void readPanel(const AttentionTask &task, const BackwardOperands &operands, int64_t first,
                        int count, Panel &panel) {
    Tiles::readPanel(task.q, first, count, task.shape->scale, panel.q, panel.transposedQ);
    ValueTiles::readPanel(operands.gradO, first, count, 1.0F, panel.gradO, panel.transposedGradO);
    panel.gradQ.clear();
    for (int query = 0; query < count; ++query) {
      const auto *o = operands.o.row<const Element>(first + query);
      Sum product;
      ValueTiles::sweep([&](auto lanes) {
        product.add(lanes, loadAt(lanes, o) * loadAt(lanes, panel.gradO[query]));
      });
      panel.meanGradient[query] = product.finish();
      panel.statistics[query] = operands.statistics[first + query];
    }
    for (int query = count; query < queryPanel; ++query)
      panel.meanGradient[query] = panel.statistics[query] = 0;
  }

  /// Leaves the probabilities, after dropout, in `scores`, and the scores' gradient in `gradients`.
  GPTC_INLINE void differentiateScores(const AttentionTask &task, const ScoreBlock &block,
                                       const Panel &panel) {
    Tiles::logits(task, k, panel.transposedQ, block, scores, ahead);
    ValueTiles::score(v, panel.transposedGradO, block, gradients, ahead);
    const bool dropping = task.randomKey != nullptr;
    if (dropping)
      dropout.draw(task, block);
    const bool capped = task.shape->softcap > 0;
    const float inverseCap = capped ? 1 / task.shape->softcap : 0;
#pragma GCC unroll 1
    for (int query = 0; query < queryPanel; query += vectorLanes) {
      const Floats statistics = load(panel.statistics + query);
      const Floats mean = load(panel.meanGradient + query);
#pragma GCC unroll 1
      for (int key = 0; key < block.keys; ++key) {
        const Floats score = load(scores[key] + query);
        const Floats probability = math::boundedExp(score - statistics);
        const Floats factor = dropping ? load(dropout.factors[key] + query) : splat(1.0F);
        store(scores[key] + query, probability * factor);
        Floats gradient = probability * (load(gradients[key] + query) * factor - mean);
        if (capped) { // The slope of tanh. The bound keeps that of a masked score finite.
          const Floats tanh = score * inverseCap;
          gradient *= atLeast(1.0F - tanh * tanh, Floats{});
        }
        store(gradients[key] + query, gradient);
      }
      for (int key = block.keys; key % blockRows != 0; ++key) {
        store(scores[key] + query, Floats{});
        store(gradients[key] + query, Floats{});
      }
    }
  }

  Panel panels[panelsPerBlock];
  typename Tiles::KeyTile k, gradK;
  typename ValueTiles::KeyTile v, gradV;
  ScoreTile scores, gradients;
  Dropout dropout;
  typename Tiles::Ahead ahead;
};

} // namespace attention

template <int HeadSize, typename Element = float, int ValueSize = HeadSize>
std::unique_ptr<Kernel> makeAttention(Device &device, const AttentionShape &shape) {
  constexpr bool narrows = sizeof(Element) < sizeof(float);
  return makeAttention(device, shape,
                       {attention::Forward<HeadSize, Element, ValueSize>::run,
                        attention::Backward<HeadSize, Element, ValueSize>::run,
                        narrows ? attention::HeadTiles<HeadSize, Element>::narrow : nullptr,
                        narrows ? attention::HeadTiles<ValueSize, Element>::narrow : nullptr});
}

} // namespace gptc::cpu
