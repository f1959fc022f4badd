// The gradients of flash attention. One kernel owns queries and computes dQ; another owns keys and
// computes dK and dV. Both recompute the probabilities, which costs seven GEMMs instead of five,
// but gives each result one writer and a fixed summation order. The next tiles are prefetched while
// the current tiles are in use. Queries past the end of the sequence have a dO of zero, so they add
// nothing.
#pragma once

#include "runtime/cuda/FlashTiles.h"
#include "runtime/cuda/Math.h"

namespace gptc::cuda {

/// The per-query values that are needed to turn scores into score gradients.
struct alignas(cudaQueryRecordBytes) QueryRecord {
  float negatedLogSum; ///< In base 2.
  float delta;         ///< O · dO, which equals the sum of P ⊙ dP over the keys.
  uint64_t randomKey;
};
static_assert(sizeof(QueryRecord) == cudaQueryRecordBytes);

/// Returns a score's probability, negated if dropout drops it. Using the sign bit avoids keeping a
/// mask in registers.
template <bool Dropout>
GPTC_DEVICE float signedProbability(float score, const QueryRecord &record, int key, float scale,
                                    const FlashDropout<Dropout> &dropout) {
  const float p = fastExp2(score * (scale * math::log2OfE) + record.negatedLogSum);
  return dropout.keeps(record.randomKey, key) ? p : -p;
}

/// Returns the gradient of a scaled score. `gradWeight` is the gradient of the post-dropout weight
/// that multiplied V, and `signedP` comes from `signedProbability`, times the slope of any cap.
template <bool Dropout>
GPTC_DEVICE float scoreGradient(float signedP, float gradWeight, float delta,
                                const FlashDropout<Dropout> &dropout) {
  return signedP * (Dropout && signedP < 0 ? delta : gradWeight * dropout.factor - delta);
}

/// Makes and stores a query's record. The four lanes of a row call this together.
template <bool Dropout, typename Variant>
GPTC_DEVICE QueryRecord makeRecord(const AttentionHead<Variant> &head, int query,
                                   const AttentionShape &shape,
                                   const AttentionGradients &gradients) {
  const bool real = query < head.length();
  const auto *o = head.outputRows(gradients.o, shape.strideO, query).data;
  const auto *gradO = head.outputRows(gradients.gradO, shape.strideGradO, query).data;
  float delta = 0;
  GPTC_UNROLL
  for (int done = 0; done < Variant::valueSize; done += 32) {
    const int column = done + laneOfWarp() % 4 * 8;
    if (!real || column >= Variant::valueSize)
      continue;
    const auto products = loadVector<8>(o + column) * loadVector<8>(gradO + column);
    GPTC_UNROLL
    for (int i = 0; i < 8; ++i)
      delta += products[i];
  }
  const float logSum = real ? loadScalar(gradients.statistics + head.indexOf(query)) : 0;
  const QueryRecord record{-logSum * math::log2OfE, reduceQuad(delta, Add()),
                           Dropout ? head.randomKeyOf(query) : 0};
  if (real && laneOfWarp() % 4 == 0)
    storeGlobal(static_cast<QueryRecord *>(gradients.records) + head.indexOf(query), record);
  if (Variant::sinks && real && laneOfWarp() % 4 == 0)
    head.storeSinkTerm(gradients, query, record.delta);
  return record;
}

template <typename Variant, bool Dropout, int SharedLimit>
__global__ void
__launch_bounds__(FlashTiles<FlashPass::QueryGradient, Variant, Dropout, SharedLimit>::threads,
                  flashBlocks<Variant>)
    flashQueryGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = FlashTiles<FlashPass::QueryGradient, Variant, Dropout, SharedLimit>;
  using Values = typename Tiles::Values;
  using Scores = typename Tiles::Scores;
  using T = typename Variant::Element;
  constexpr int step = Tiles::visitedRows;
  const AttentionShape &shape = inputs.shape;
  const OwnTile<Owner::Queries, Tiles::ownRows> tile(inputs);
  const AttentionHead<Variant> head(inputs, tile.sample, tile.head);
  const int firstQuery = tile.position + Tiles::firstRowOfWarp();
  const int tileEnd = tile.position + Tiles::ownRows;
  const int startKey = head.template firstKeyTile<step>(tile.position);
  const int endKey = tileEnd < head.length() ? tileEnd : head.length();
  const Positions warpQueries{firstQuery, firstQuery + Tiles::warpRows};

  T *q = sharedMemory<T>(), *gradO = q + Tiles::ownElements;
  const auto stageOf = [&](int firstKey) {
    return gradO + Values::ownElements +
           firstKey / step % 2 * (Tiles::visitedElements + Values::visitedElements);
  };
  const auto fetchKeys = [&](int firstKey) {
    Tiles::template fetch<step>(stageOf(firstKey), head.k(firstKey));
    Values::template fetch<step>(stageOf(firstKey) + Tiles::visitedElements, head.v(firstKey));
  };
  Tiles::template fetch<Tiles::ownRows>(q, head.q(tile.position));
  Values::template fetch<Tiles::ownRows>(
      gradO, head.outputRows(gradients.gradO, shape.strideGradO, tile.position));
  fetchKeys(startKey);
  const FlashDropout<Dropout> dropout(shape.dropout);
  const FlashSoftcap<Variant::softcap> softcap(shape);
  const auto records = makeVector<Scores::rows>([&](int r) {
    return makeRecord<Dropout>(head, firstQuery + Scores::rowOf(r), shape, gradients);
  });
  awaitTiles();

  const typename Tiles::Own queries(q);
  const typename Values::Own outputGradients(gradO);
  typename Tiles::Totals gradQ{};
  for (int firstKey = startKey; firstKey < endKey; firstKey += step) {
    if (firstKey + step < endKey)
      fetchKeys(firstKey + step);
    if (head.mask().showsAny(warpQueries, {firstKey, firstKey + step})) {
      const T *k = stageOf(firstKey), *v = k + Tiles::visitedElements;
      Scores scores = Tiles::multiply(queries, k);
      softcap.apply(scores);
      if (head.mask().hidesAny(warpQueries, {firstKey, firstKey + step}))
        maskScores<Owner::Queries>(head.mask(), scores, firstQuery, firstKey);
      Scores gradScores = Values::multiply(outputGradients, v);
      Scores::forEach([&](int r, int c) {
        const float p = signedProbability(scores(r, c), records[r], firstKey + Scores::columnOf(c),
                                          softcap.scale, dropout);
        gradScores(r, c) = scoreGradient(p * softcap.slopeAt(scores(r, c)), gradScores(r, c),
                                         records[r].delta, dropout);
      });
      Tiles::accumulate(gradQ, gradScores, k);
    }
    awaitTiles();
  }
  Tiles::store(head.queryRows(gradients.gradQ, shape.strideGradQ, tile.position), 0, gradQ, q,
               [&](int) { return shape.scale; });
}

template <typename Variant, bool Dropout, int SharedLimit>
__global__ void
__launch_bounds__(FlashTiles<FlashPass::KeyValueGradient, Variant, Dropout, SharedLimit>::threads,
                  flashBlocks<Variant>)
    flashKeyValueGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = FlashTiles<FlashPass::KeyValueGradient, Variant, Dropout, SharedLimit>;
  using Values = typename Tiles::Values;
  using Scores = typename Tiles::Scores;
  using T = typename Variant::Element;
  using Head = AttentionHead<Variant>;
  constexpr int step = Tiles::visitedRows;
  const AttentionShape &shape = inputs.shape;
  const OwnTile<Owner::Keys, Tiles::ownRows, Tiles::parts> tile(inputs);
  const int group = static_cast<int>(shape.heads) / static_cast<int>(shape.keyHeads);
  const Head firstHead(inputs, tile.sample, tile.head * group);
  const int firstKey = tile.position + Tiles::firstRowOfWarp();
  const Positions warpKeys{firstKey, firstKey + Tiles::warpRows};

  // In shared memory, each `QueryRecord` is stored in the padding at the end of its query's row.
  T *k = sharedMemory<T>(), *v = k + Tiles::ownElements;
  const auto stageOf = [&](int stage) {
    return v + Values::ownElements + stage * (Tiles::visitedElements + Values::visitedElements);
  };
  const auto fetchQueries = [&](const Head &head, int firstQuery, T *q) {
    Tiles::template fetch<step>(q, head.q(firstQuery));
    Values::template fetch<step>(q + Tiles::visitedElements,
                                 head.outputRows(gradients.gradO, shape.strideGradO, firstQuery));
    if (const int row = threadIdx.x; row < step)
      startCopy(q + row * Tiles::stride + Tiles::depth,
                static_cast<const QueryRecord *>(gradients.records) +
                    head.indexOf(firstQuery + row),
                firstQuery + row < head.length());
  };
  Tiles::template fetch<Tiles::ownRows>(k, firstHead.k(tile.position));
  Values::template fetch<Tiles::ownRows>(v, firstHead.v(tile.position));
  fetchQueries(firstHead, tile.position, stageOf(0));
  const FlashDropout<Dropout> dropout(shape.dropout);
  const FlashSoftcap<Variant::softcap> softcap(shape);
  awaitTiles();

  const typename Tiles::Own keys(k);
  const typename Values::Own values(v);
  typename Tiles::Totals gradK{};
  typename Values::Totals gradV{};
  // One loop covers all of this key head's query heads, so prefetching continues across heads.
  int member = 0, firstQuery = tile.position, stage = 0;
  const int endQuery =
      firstHead.mask()
          .queriesOf({tile.position, tile.position + Tiles::ownRows}, firstHead.length())
          .end;
  while (member < group) {
    const bool lastOfHead = firstQuery + step >= endQuery;
    const int nextQuery = lastOfHead ? tile.position : firstQuery + step;
    member += lastOfHead;
    if (member < group)
      fetchQueries(Head(inputs, tile.sample, tile.head * group + member), nextQuery,
                   stageOf(stage ^ 1));
    if (firstHead.mask().showsAny({firstQuery, firstQuery + step}, warpKeys)) {
      const T *q = stageOf(stage), *gradO = q + Tiles::visitedElements;
      Scores scores = Tiles::multiply(keys, q);
      softcap.apply(scores);
      if (firstHead.mask().hidesAny({firstQuery, firstQuery + step}, warpKeys))
        maskScores<Owner::Keys>(firstHead.mask(), scores, firstKey, firstQuery);
      const auto recordOf = [&](int c) {
        return loadAligned<QueryRecord>(q + Scores::columnOf(c) * Tiles::stride + Tiles::depth);
      };
      Scores weights;
      Scores::forEach([&](int r, int c) {
        const float p = signedProbability(scores(r, c), recordOf(c), firstKey + Scores::rowOf(r),
                                          softcap.scale, dropout);
        weights(r, c) = Dropout && p < 0 ? 0 : p;
        scores(r, c) = p * softcap.slopeAt(scores(r, c));
      });
      Values::accumulate(gradV, weights, gradO + Values::firstColumnOf(tile.part));
      Scores gradScores = Values::multiply(values, gradO);
      Scores::forEach([&](int r, int c) {
        gradScores(r, c) =
            scoreGradient(scores(r, c), gradScores(r, c), recordOf(c).delta, dropout);
      });
      Tiles::accumulate(gradK, gradScores, q + Tiles::firstColumnOf(tile.part));
    }
    awaitTiles();
    firstQuery = nextQuery;
    stage ^= 1;
  }
  Tiles::store(firstHead.keyRows(gradients.gradK, shape.strideGradK, tile.position), tile.part,
               gradK, k, [&](int) { return shape.scale; });
  Values::store(firstHead.valueRows(gradients.gradV, shape.strideGradV, tile.position), tile.part,
                gradV, v, [&](int) { return dropout.factor; });
}

} // namespace gptc::cuda
