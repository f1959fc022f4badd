// Causal attention and its gradients, a tile at a time: scores never reach global memory, and tiles
// that the mask hides are never visited. The backward pass recomputes the probabilities twice, once
// for dQ and once for dK and dV, so that each result has one writer and needs no atomics.
#pragma once

#include "runtime/cuda/AttentionMasks.h"

#include <algorithm>
#include <cassert>

namespace gptc::cuda {

/// The blocks per SM for `__launch_bounds__`. Two blocks hide each other's load latency, but leave
/// only 128 registers per thread: too few for heads above 64, for a cap, and for the dK/dV kernel.
template <typename Variant>
inline constexpr int attentionBlocks = Variant::headSize <= 64 && !Variant::softcap ? 2 : 1;

template <typename Variant>
using KeyTiles = AttentionTiles<Variant::headSize, typename Variant::Element>;
template <typename Variant>
using ValueTiles = AttentionTiles<Variant::valueSize, typename Variant::Element>;

template <typename Variant>
inline constexpr int plainSharedBytes =
    std::max(KeyTiles<Variant>::sharedBytes, ValueTiles<Variant>::sharedBytes);

template <typename Variant>
__global__ void __launch_bounds__(attentionThreads, attentionBlocks<Variant>)
    attentionForward(AttentionInputs inputs, AttentionOutputs outputs) {
  using Tiles = KeyTiles<Variant>;
  using Values = ValueTiles<Variant>;
  constexpr Owner own = Owner::Queries;
  const OwnTile<own, attentionTile> tile(inputs);
  const MaskedHead<Variant> head(inputs, tile.sample, tile.head);
  const int firstQuery = head.queryOffset() + tile.position;
  // Only with a cache can the queries start inside a tile of keys, and so reach into the next.
  const int lastQuery = firstQuery + attentionTile <= head.length() ? firstQuery + attentionTile - 1
                                                                    : head.length() - 1;
  const int lastKeyTile = Variant::attends == Attends::Cache ? lastQuery : firstQuery;

  // The softmax is kept relative to each query's largest score so far. A query's sum stays spread
  // over its lanes until the end.
  typename Values::Totals o{};
  // A sink is a first score, whose weight of 1 the lanes share.
  const float floor = Variant::sinks ? fmaxf(head.sink(), lowestFloat) : lowestFloat;
  auto maximum = makeVector<Scores::side>([&](int) { return floor; });
  auto sum =
      makeVector<Scores::side>([](int) { return Variant::sinks ? 1.0F / Scores::rowThreads : 0; });
  for (int firstKey = head.template firstKeyTile<attentionTile>(firstQuery);
       firstKey <= lastKeyTile; firstKey += attentionTile) {
    const Needed needed = head.template needed<own>(firstQuery, firstKey);
    Scores scores = Tiles::multiply(head.q(firstQuery), head.k(firstKey), needed);
    head.template scaleAndMask<own>(scores, firstQuery, firstKey);
    const auto before = maximum;
    Scores::forEach([&](int i, int j) { maximum[i] = fmaxf(maximum[i], scores.at[i][j]); });
    GPTC_UNROLL
    for (int i = 0; i < Scores::side; ++i) {
      maximum[i] = Scores::reduceRow(maximum[i], Max());
      const float correction = expf(before[i] - maximum[i]);
      sum[i] *= correction;
      o.scaleRow(i, correction);
    }
    Scores::forEach([&](int i, int j) {
      scores.at[i][j] = expf(scores.at[i][j] - maximum[i]);
      sum[i] += scores.at[i][j];
    });
    Values::accumulate(o, head.drop(scores, head.template kept<own>(firstQuery, firstKey)),
                       head.v(firstKey), needed);
  }

  GPTC_UNROLL
  for (int i = 0; i < Scores::side; ++i) {
    const float total = Scores::reduceRow(sum[i], Add());
    const int query = firstQuery + Scores::ownRow(i);
    if (query >= head.length())
      continue;
    o.scaleRow(i, 1 / total);
    if (Scores::placeInRow() == 0)
      outputs.statistics[head.indexOf(query)] = maximum[i] + logf(total);
  }
  o.store(head.outputRows(outputs.o, inputs.shape.strideO, firstQuery));
}

struct Probabilities {
  Scores values;
  Scores sloped; ///< Times the derivative of the cap.
};

/// Recomputes a tile of the softmax, before dropout, from the forward pass's statistics.
template <Owner Own, typename Variant>
GPTC_DEVICE Probabilities probabilities(const MaskedHead<Variant> &head, const float *statistics,
                                        int firstQuery, int firstKey, Needed needed) {
  constexpr bool ownQueries = Own == Owner::Queries;
  const auto q = head.q(firstQuery), k = head.k(firstKey);
  Scores scores = KeyTiles<Variant>::multiply(ownQueries ? q : k, ownQueries ? k : q, needed);
  head.template scaleAndMask<Own>(scores, firstQuery, firstKey);
  const auto logSum = head.template perQuery<Own>(statistics, firstQuery);
  Probabilities p;
  Scores::forEach([&](int i, int j) {
    p.values.at[i][j] = expf(scores.at[i][j] - logSum[ownQueries ? i : j]);
    p.sloped.at[i][j] = p.values.at[i][j] * head.slopeAt(scores.at[i][j]);
  });
  return p;
}

/// The gradient of the unscaled scores: P ⊙ (dP - delta) · scale.
template <Owner Own>
GPTC_DEVICE Scores scoreGradient(const Scores &p, Scores gradP,
                                 const Vector<float, Scores::side> &delta, float scale) {
  Scores::forEach([&](int i, int j) {
    gradP.at[i][j] = p.at[i][j] * (gradP.at[i][j] - delta[Own == Owner::Queries ? i : j]) * scale;
  });
  return gradP;
}

/// Stores O · dO for each row of a tile, which equals the sum of P ⊙ dP over the keys.
template <int HeadSize, typename T>
GPTC_DEVICE void storeDeltas(TileRows<const T> o, TileRows<const T> gradO, float *deltas) {
  GPTC_UNROLL_BY(1)
  for (int i = 0; i < Scores::side; ++i) {
    const int row = Scores::ownRow(i);
    float total = 0;
    if (row < o.count)
      for (int column = Scores::placeInRow(); column < HeadSize; column += Scores::rowThreads)
        total += loadScalar(o.data + row * o.stride + column) *
                 loadScalar(gradO.data + row * gradO.stride + column);
    total = Scores::reduceRow(total, Add());
    if (row < o.count && Scores::placeInRow() == 0)
      deltas[row] = total;
  }
}

template <typename Variant>
__global__ void __launch_bounds__(attentionThreads, attentionBlocks<Variant>)
    attentionQueryGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = KeyTiles<Variant>;
  using Values = ValueTiles<Variant>;
  constexpr Owner own = Owner::Queries;
  const AttentionShape &shape = inputs.shape;
  auto *deltas = static_cast<float *>(gradients.records);
  const OwnTile<own, attentionTile> tile(inputs);
  const MaskedHead<Variant> head(inputs, tile.sample, tile.head);
  const int firstQuery = tile.position;

  const auto gradO = head.outputRows(gradients.gradO, shape.strideGradO, firstQuery);
  // The deltas go to global memory, because keeping them in registers would cause spills. Each
  // iteration reloads them after the barriers in `multiply` have made them visible.
  storeDeltas<Variant::valueSize>(head.outputRows(gradients.o, shape.strideO, firstQuery), gradO,
                                  deltas + head.indexOf(firstQuery));
  if constexpr (Variant::sinks)
    for (int i = 0; i < Scores::side; ++i) // Each thread reads back its own stores.
      if (const int query = firstQuery + Scores::ownRow(i);
          query < head.length() && Scores::placeInRow() == 0)
        head.storeSinkTerm(gradients, query, loadScalar(deltas + head.indexOf(query)));

  typename Tiles::Totals gradQ{};
  for (int firstKey = head.template firstKeyTile<attentionTile>(firstQuery); firstKey <= firstQuery;
       firstKey += attentionTile) {
    const Needed needed = head.template needed<own>(firstQuery, firstKey);
    const Probabilities p =
        probabilities<own>(head, gradients.statistics, firstQuery, firstKey, needed);
    const uint32_t kept = head.template kept<own>(firstQuery, firstKey);
    const Scores gradP = head.drop(Values::multiply(gradO, head.v(firstKey), needed), kept);
    const auto delta = head.template perQuery<own>(deltas, firstQuery);
    Tiles::accumulate(gradQ, scoreGradient<own>(p.sloped, gradP, delta, shape.scale),
                      head.k(firstKey), needed);
  }
  gradQ.store(head.queryRows(gradients.gradQ, shape.strideGradQ, firstQuery));
}

template <typename Variant>
__global__ void __launch_bounds__(attentionThreads, 1)
    attentionKeyValueGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = KeyTiles<Variant>;
  using Values = ValueTiles<Variant>;
  constexpr Owner own = Owner::Keys;
  const AttentionShape &shape = inputs.shape;
  auto *deltas = static_cast<float *>(gradients.records);
  const OwnTile<own, attentionTile> tile(inputs);
  const int firstKey = tile.position;
  const auto group = static_cast<int>(shape.heads / shape.keyHeads);

  typename Tiles::Totals gradK{};
  typename Values::Totals gradV{};
  for (int member = 0; member < group; ++member) {
    const MaskedHead<Variant> head(inputs, tile.sample, tile.head * group + member);
    const int endQuery =
        head.mask().queriesOf({firstKey, firstKey + attentionTile}, head.length()).end;
    for (int firstQuery = firstKey; firstQuery < endQuery; firstQuery += attentionTile) {
      const Needed needed = head.template needed<own>(firstQuery, firstKey);
      const auto gradO = head.outputRows(gradients.gradO, shape.strideGradO, firstQuery);
      const Probabilities p =
          probabilities<own>(head, gradients.statistics, firstQuery, firstKey, needed);
      const uint32_t kept = head.template kept<own>(firstQuery, firstKey);
      Values::accumulate(gradV, head.drop(p.values, kept), gradO, needed);
      const Scores gradP = head.drop(Values::multiply(head.v(firstKey), gradO, needed), kept);
      const auto delta = head.template perQuery<own>(deltas, firstQuery);
      Tiles::accumulate(gradK, scoreGradient<own>(p.sloped, gradP, delta, shape.scale),
                        head.q(firstQuery), needed);
    }
  }
  const MaskedHead<Variant> head(inputs, tile.sample, tile.head * group);
  gradK.store(head.keyRows(gradients.gradK, shape.strideGradK, firstKey));
  gradV.store(head.valueRows(gradients.gradV, shape.strideGradV, firstKey));
}

inline std::string describePlainTiles(const std::string &reason) {
  return "plain tiles without tensor cores, which is slow, because " + reason;
}

/// `reason` says why tensor cores are not used.
template <typename Variant>
std::unique_ptr<Kernel> makePlainAttention(Device &device, const AttentionShape &shape,
                                           const std::string &reason) {
  assert(Variant::fits(shape));
  constexpr int sharedBytes = plainSharedBytes<Variant>;
  return createAttention(
      device, shape,
      {{kernelEntry<attentionForward<Variant>>(), attentionTile, attentionThreads, sharedBytes},
       {kernelEntry<attentionQueryGradient<Variant>>(), attentionTile, attentionThreads,
        sharedBytes},
       {kernelEntry<attentionKeyValueGradient<Variant>>(), attentionTile, attentionThreads,
        sharedBytes},
       describePlainTiles(reason)});
}

/// Why the compiler finds a shape unfit for tensor cores on any GPU.
template <typename Variant>
inline constexpr const char *whyUnfitForTensorCores =
    sizeof(typename Variant::Element) != 2 ? "the precision is fp32"
    : Variant::headSize % 8 != 0 || Variant::valueSize % 8 != 0
        ? "the head size is no multiple of 8"
        : "rows are not aligned to 16 bytes";

/// The factory for those shapes.
template <int HeadSize, typename T = float, Attends To = Attends::Sequence,
          typename Options = AttentionOptions<HeadSize>>
std::unique_ptr<Kernel> makeAttention(Device &device, const AttentionShape &shape) {
  using Variant = AttentionVariant<HeadSize, T, To, Options>;
  return makePlainAttention<Variant>(device, shape, whyUnfitForTensorCores<Variant>);
}

} // namespace gptc::cuda
