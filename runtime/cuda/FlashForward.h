// Causal attention on tensor cores. The copy of V overlaps Q · Kᵀ, and the copy of the next K
// overlaps P · V. Keys and queries past the end of the sequence are zero-filled: the causal mask
// hides the padding keys from every real query, and the padding queries are never stored.
#pragma once

#include "runtime/cuda/FlashTiles.h"
#include "runtime/cuda/Math.h"

namespace gptc::cuda {

/// A softmax over tiles of scores, kept relative to each query's largest score so far. A query's
/// sum stays spread over its four lanes until the end.
template <typename Scores>
class OnlineSoftmax {
public:
  /// `floor` is below every score, and is each query's maximum until the query sees a key.
  GPTC_DEVICE OnlineSoftmax(float scale, float floor) : scale(scale) {
    GPTC_UNROLL
    for (int r = 0; r < Scores::rows; ++r) {
      maximum[r] = floor;
      sum[r] = 0;
    }
  }

  /// Takes a first score, already scaled, that has no value. The four lanes share its weight of 1.
  GPTC_DEVICE void startWith(float sink) {
    GPTC_UNROLL
    for (int r = 0; r < Scores::rows; ++r) {
      maximum[r] = fmaxf(maximum[r], sink / scale);
      sum[r] = 0.25F;
    }
  }

  /// Turns the scores into unnormalised softmax weights, and rescales the `totals` of earlier tiles
  /// to the new running maximum.
  template <typename Totals>
  GPTC_DEVICE void add(Scores &scores, Totals &totals) {
    const float toBase2 = scale * math::log2OfE;
    GPTC_UNROLL
    for (int r = 0; r < Scores::rows; ++r) {
      const float before = maximum[r];
      GPTC_UNROLL
      for (int c = 0; c < Scores::columns; ++c)
        maximum[r] = fmaxf(maximum[r], scores(r, c));
      maximum[r] = reduceQuad(maximum[r], Max());
      const float correction = fastExp2((before - maximum[r]) * toBase2);
      const float offset = -maximum[r] * toBase2;
      sum[r] *= correction;
      GPTC_UNROLL
      for (int c = 0; c < Totals::columns; ++c)
        totals(r, c) *= correction;
      GPTC_UNROLL
      for (int c = 0; c < Scores::columns; ++c) {
        scores(r, c) = fastExp2(scores(r, c) * toBase2 + offset);
        sum[r] += scores(r, c);
      }
    }
  }

  /// The whole warp calls this once, before `total` and `logSumExp`.
  GPTC_DEVICE void finish() {
    GPTC_UNROLL
    for (int r = 0; r < Scores::rows; ++r)
      sum[r] = reduceQuad(sum[r], Add());
  }
  GPTC_DEVICE float total(int r) const { return sum[r]; }
  GPTC_DEVICE float logSumExp(int r) const { return maximum[r] * scale + logf(sum[r]); }

private:
  float scale, maximum[Scores::rows], sum[Scores::rows];
};

template <typename Variant, bool Dropout, int SharedLimit>
__global__ void
__launch_bounds__(FlashTiles<FlashPass::Forward, Variant, Dropout, SharedLimit>::threads,
                  flashBlocks<Variant>)
    flashForward(AttentionInputs inputs, AttentionOutputs outputs) {
  using Tiles = FlashTiles<FlashPass::Forward, Variant, Dropout, SharedLimit>;
  using Values = typename Tiles::Values;
  using Scores = typename Tiles::Scores;
  using T = typename Variant::Element;
  constexpr int step = Tiles::visitedRows;
  const OwnTile<Owner::Queries, Tiles::ownRows> tile(inputs);
  const AttentionHead<Variant> head(inputs, tile.sample, tile.head);
  const int tileStart = head.queryOffset() + tile.position;
  const int firstQuery = tileStart + Tiles::firstRowOfWarp();
  const int tileEnd = tileStart + Tiles::ownRows;
  const int startKey = head.template firstKeyTile<step>(tileStart);
  const int endKey = tileEnd < head.length() ? tileEnd : head.length();

  T *q = sharedMemory<T>(), *k = q + Tiles::ownElements, *v = k + Tiles::visitedElements;
  Tiles::template fetch<Tiles::ownRows>(q, head.q(tileStart));
  Tiles::template fetch<step>(k, head.k(startKey));
  const FlashDropout<Dropout> dropout(inputs.shape.dropout);
  const auto randomKeys = makeVector<Scores::rows>(
      [&](int r) { return Dropout ? head.randomKeyOf(firstQuery + Scores::rowOf(r)) : 0; });
  awaitTiles();

  const typename Tiles::Own queries(q);
  typename Values::Totals o{};
  const FlashSoftcap<Variant::softcap> softcap(inputs.shape);
  // If a query sees no key of its first tiles, its maximum stays at the floor, which must remain
  // finite when it is scaled.
  OnlineSoftmax<Scores> softmax(softcap.scale, Variant::hidesEarlierKeys
                                                   ? lowestFloat / (2 + 2 * softcap.scale)
                                                   : lowestFloat);
  if constexpr (Variant::sinks)
    softmax.startWith(head.sink());
  for (int firstKey = startKey; firstKey < endKey; firstKey += step) {
    const Positions warpQueries{firstQuery, firstQuery + Tiles::warpRows};
    const bool seen = head.mask().showsAny(warpQueries, {firstKey, firstKey + step});
    Values::template fetch<step>(v, head.v(firstKey));
    Scores scores{};
    if (seen)
      scores = Tiles::multiply(queries, k);
    awaitTiles();
    if (firstKey + step < endKey)
      Tiles::template fetch<step>(k, head.k(firstKey + step));
    if (seen) {
      softcap.apply(scores);
      if (head.mask().hidesAny(warpQueries, {firstKey, firstKey + step}))
        maskScores<Owner::Queries>(head.mask(), scores, firstQuery, firstKey);
      softmax.add(scores, o);
      Scores::forEach([&](int r, int c) {
        if (!dropout.keeps(randomKeys[r], firstKey + Scores::columnOf(c)))
          scores(r, c) = 0;
      });
      Values::accumulate(o, scores, v);
    }
    awaitTiles();
  }

  softmax.finish();
  Values::store(head.outputRows(outputs.o, inputs.shape.strideO, tileStart), 0, o, q,
                [&](int r) { return dropout.factor / softmax.total(r); });
  GPTC_UNROLL
  for (int r = 0; r < Scores::rows; ++r)
    if (const int query = firstQuery + Scores::rowOf(r);
        query < head.length() && laneOfWarp() % 4 == 0)
      outputs.statistics[head.indexOf(query)] = softmax.logSumExp(r);
}

} // namespace gptc::cuda
