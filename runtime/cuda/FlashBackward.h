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
/// that multiplied V, and `signedP` comes from `signedProbability`.
template <bool Dropout>
GPTC_DEVICE float scoreGradient(float signedP, float gradWeight, float delta,
                                const FlashDropout<Dropout> &dropout) {
  return signedP * (Dropout && signedP < 0 ? delta : gradWeight * dropout.factor - delta);
}

/// Makes and stores a query's record. The four lanes of a row call this together.
template <bool Dropout, int HeadSize, typename T, Attends To>
GPTC_DEVICE QueryRecord makeRecord(const AttentionHead<HeadSize, T, To> &head, int query,
                                   const AttentionShape &shape,
                                   const AttentionGradients &gradients) {
  const bool real = query < head.length();
  const T *o = head.queryRows(gradients.o, shape.strideO, query).data;
  const T *gradO = head.queryRows(gradients.gradO, shape.strideGradO, query).data;
  float delta = 0;
  GPTC_UNROLL
  for (int done = 0; done < HeadSize; done += 32) {
    const int column = done + laneOfWarp() % 4 * 8;
    if (!real || column >= HeadSize)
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
  return record;
}

template <int HeadSize, typename T, bool Dropout, Attends To, int SharedLimit>
__global__ void __launch_bounds__(
    FlashTiles<FlashPass::QueryGradient, HeadSize, T, Dropout, To, SharedLimit>::threads,
    flashBlocks<To>) flashQueryGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = FlashTiles<FlashPass::QueryGradient, HeadSize, T, Dropout, To, SharedLimit>;
  using Scores = typename Tiles::Scores;
  constexpr int step = Tiles::visitedRows;
  const AttentionShape &shape = inputs.shape;
  const OwnTile<Owner::Queries, Tiles::ownRows> tile(inputs);
  const AttentionHead<HeadSize, T, To> head(inputs, tile.sample, tile.head);
  const int firstQuery = tile.position + Tiles::firstRowOfWarp();
  const int tileEnd = tile.position + Tiles::ownRows;
  const int startKey = head.template firstKeyTile<step>(tile.position);
  const int endKey = tileEnd < head.length() ? tileEnd : head.length();
  const Positions warpQueries{firstQuery, firstQuery + Tiles::warpRows};

  T *q = sharedMemory<T>(), *gradO = q + Tiles::ownElements;
  const auto stageOf = [&](int firstKey) {
    return gradO + Tiles::ownElements + firstKey / step % 2 * 2 * Tiles::visitedElements;
  };
  const auto fetchKeys = [&](int firstKey) {
    Tiles::template fetch<step>(stageOf(firstKey), head.k(firstKey));
    Tiles::template fetch<step>(stageOf(firstKey) + Tiles::visitedElements, head.v(firstKey));
  };
  Tiles::template fetch<Tiles::ownRows>(q, head.q(tile.position));
  Tiles::template fetch<Tiles::ownRows>(
      gradO, head.queryRows(gradients.gradO, shape.strideGradO, tile.position));
  fetchKeys(startKey);
  const FlashDropout<Dropout> dropout(shape.dropout);
  const auto records = makeVector<Scores::rows>([&](int r) {
    return makeRecord<Dropout>(head, firstQuery + Scores::rowOf(r), shape, gradients);
  });
  awaitTiles();

  const typename Tiles::Own queries(q), outputGradients(gradO);
  typename Tiles::Totals gradQ{};
  for (int firstKey = startKey; firstKey < endKey; firstKey += step) {
    if (firstKey + step < endKey)
      fetchKeys(firstKey + step);
    if (head.mask().showsAny(warpQueries, {firstKey, firstKey + step})) {
      const T *k = stageOf(firstKey), *v = k + Tiles::visitedElements;
      Scores scores = Tiles::multiply(queries, k);
      if (head.mask().hidesAny(warpQueries, {firstKey, firstKey + step}))
        maskScores<Owner::Queries>(head.mask(), scores, firstQuery, firstKey);
      Scores gradScores = Tiles::multiply(outputGradients, v);
      Scores::forEach([&](int r, int c) {
        const float p = signedProbability(scores(r, c), records[r], firstKey + Scores::columnOf(c),
                                          shape.scale, dropout);
        gradScores(r, c) = scoreGradient(p, gradScores(r, c), records[r].delta, dropout);
      });
      Tiles::accumulate(gradQ, gradScores, k);
    }
    awaitTiles();
  }
  Tiles::store(head.queryRows(gradients.gradQ, shape.strideGradQ, tile.position), 0, gradQ, q,
               [&](int) { return shape.scale; });
}

template <int HeadSize, typename T, bool Dropout, Attends To, int SharedLimit>
__global__ void __launch_bounds__(
    FlashTiles<FlashPass::KeyValueGradient, HeadSize, T, Dropout, To, SharedLimit>::threads,
    flashBlocks<To>) flashKeyValueGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = FlashTiles<FlashPass::KeyValueGradient, HeadSize, T, Dropout, To, SharedLimit>;
  using Scores = typename Tiles::Scores;
  using Head = AttentionHead<HeadSize, T, To>;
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
    return v + Tiles::ownElements + stage * 2 * Tiles::visitedElements;
  };
  const auto fetchQueries = [&](const Head &head, int firstQuery, T *q) {
    Tiles::template fetch<step>(q, head.q(firstQuery));
    Tiles::template fetch<step>(q + Tiles::visitedElements,
                                head.queryRows(gradients.gradO, shape.strideGradO, firstQuery));
    if (const int row = threadIdx.x; row < step)
      startCopy(q + row * Tiles::stride + Tiles::depth,
                static_cast<const QueryRecord *>(gradients.records) +
                    head.indexOf(firstQuery + row),
                firstQuery + row < head.length());
  };
  Tiles::template fetch<Tiles::ownRows>(k, firstHead.k(tile.position));
  Tiles::template fetch<Tiles::ownRows>(v, firstHead.v(tile.position));
  fetchQueries(firstHead, tile.position, stageOf(0));
  const FlashDropout<Dropout> dropout(shape.dropout);
  awaitTiles();

  const typename Tiles::Own keys(k), values(v);
  typename Tiles::Totals gradK{}, gradV{};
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
    if (firstHead.mask().isShownToAny(warpKeys, {firstQuery, firstQuery + step})) {
      const T *q = stageOf(stage), *gradO = q + Tiles::visitedElements;
      Scores scores = Tiles::multiply(keys, q);
      if (firstHead.mask().isHiddenFromAny(warpKeys, {firstQuery, firstQuery + step}))
        maskScores<Owner::Keys>(firstHead.mask(), scores, firstKey, firstQuery);
      const auto recordOf = [&](int c) {
        return loadAligned<QueryRecord>(q + Scores::columnOf(c) * Tiles::stride + Tiles::depth);
      };
      Scores weights;
      Scores::forEach([&](int r, int c) {
        scores(r, c) = signedProbability(scores(r, c), recordOf(c), firstKey + Scores::rowOf(r),
                                         shape.scale, dropout);
        weights(r, c) = Dropout && scores(r, c) < 0 ? 0 : scores(r, c);
      });
      Tiles::accumulate(gradV, weights, gradO + Tiles::firstColumnOf(tile.part));
      Scores gradScores = Tiles::multiply(values, gradO);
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
  Tiles::store(firstHead.keyRows(gradients.gradV, shape.strideGradV, tile.position), tile.part,
               gradV, v, [&](int) { return dropout.factor; });
}

} // namespace gptc::cuda
