// Causal attention and its gradients, a tile at a time: scores never reach global memory, and tiles
// that the mask hides are never visited. The backward pass recomputes the probabilities twice, once
// for dQ and once for dK and dV, so that each result has one writer and needs no atomics.
#pragma once

#include "runtime/cuda/AttentionMasks.h"

#include <cassert>

namespace gptc::cuda {

/// The blocks per SM for `__launch_bounds__`. Two blocks hide each other's load latency, but leave
/// only 128 registers per thread: too few for heads above 64, and for the dK/dV kernel.
template <int HeadSize>
inline constexpr int attentionBlocks = HeadSize <= 64 ? 2 : 1;

template <int HeadSize, typename T, Attends To>
__global__ void __launch_bounds__(attentionThreads, attentionBlocks<HeadSize>)
    attentionForward(AttentionInputs inputs, AttentionOutputs outputs) {
  using Tiles = AttentionTiles<HeadSize, T>;
  constexpr Owner own = Owner::Queries;
  const OwnTile<own, attentionTile> tile(inputs);
  const MaskedHead<HeadSize, T, To> head(inputs, tile.sample, tile.head);
  const int firstQuery = head.queryOffset() + tile.position;
  // Only with a cache can the queries start inside a tile of keys, and so reach into the next.
  const int lastQuery = firstQuery + attentionTile <= head.length() ? firstQuery + attentionTile - 1
                                                                    : head.length() - 1;
  const int lastKeyTile = To == Attends::Cache ? lastQuery : firstQuery;

  // The softmax is kept relative to each query's largest score so far. A query's sum stays spread
  // over its lanes until the end.
  typename Tiles::Totals o{};
  Vector<float, Scores::side> sum{};
  auto maximum = makeVector<Scores::side>([](int) { return lowestFloat; });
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
    Tiles::accumulate(o, head.drop(scores, head.template kept<own>(firstQuery, firstKey)),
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
  o.store(head.queryRows(outputs.o, inputs.shape.strideO, firstQuery));
}

/// Recomputes a tile of the softmax, before dropout, from the forward pass's statistics.
template <Owner Own, int HeadSize, typename T, Attends To>
GPTC_DEVICE Scores probabilities(const MaskedHead<HeadSize, T, To> &head, const float *statistics,
                                 int firstQuery, int firstKey, Needed needed) {
  constexpr bool ownQueries = Own == Owner::Queries;
  const TileRows<const T> q = head.q(firstQuery), k = head.k(firstKey);
  Scores p = AttentionTiles<HeadSize, T>::multiply(ownQueries ? q : k, ownQueries ? k : q, needed);
  head.template scaleAndMask<Own>(p, firstQuery, firstKey);
  const auto logSum = head.template perQuery<Own>(statistics, firstQuery);
  Scores::forEach(
      [&](int i, int j) { p.at[i][j] = expf(p.at[i][j] - logSum[ownQueries ? i : j]); });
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

template <int HeadSize, typename T, Attends To>
__global__ void __launch_bounds__(attentionThreads, attentionBlocks<HeadSize>)
    attentionQueryGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = AttentionTiles<HeadSize, T>;
  constexpr Owner own = Owner::Queries;
  const AttentionShape &shape = inputs.shape;
  auto *deltas = static_cast<float *>(gradients.records);
  const OwnTile<own, attentionTile> tile(inputs);
  const MaskedHead<HeadSize, T, To> head(inputs, tile.sample, tile.head);
  const int firstQuery = tile.position;

  const auto gradO = head.queryRows(gradients.gradO, shape.strideGradO, firstQuery);
  // The deltas go to global memory, because keeping them in registers would cause spills. Each
  // iteration reloads them after the barriers in `multiply` have made them visible.
  storeDeltas<HeadSize>(head.queryRows(gradients.o, shape.strideO, firstQuery), gradO,
                        deltas + head.indexOf(firstQuery));

  typename Tiles::Totals gradQ{};
  for (int firstKey = head.template firstKeyTile<attentionTile>(firstQuery); firstKey <= firstQuery;
       firstKey += attentionTile) {
    const Needed needed = head.template needed<own>(firstQuery, firstKey);
    const Scores p = probabilities<own>(head, gradients.statistics, firstQuery, firstKey, needed);
    const uint32_t kept = head.template kept<own>(firstQuery, firstKey);
    const Scores gradP = head.drop(Tiles::multiply(gradO, head.v(firstKey), needed), kept);
    const auto delta = head.template perQuery<own>(deltas, firstQuery);
    Tiles::accumulate(gradQ, scoreGradient<own>(p, gradP, delta, shape.scale), head.k(firstKey),
                      needed);
  }
  gradQ.store(head.queryRows(gradients.gradQ, shape.strideGradQ, firstQuery));
}

template <int HeadSize, typename T, Attends To>
__global__ void __launch_bounds__(attentionThreads, 1)
    attentionKeyValueGradient(AttentionInputs inputs, AttentionGradients gradients) {
  using Tiles = AttentionTiles<HeadSize, T>;
  constexpr Owner own = Owner::Keys;
  const AttentionShape &shape = inputs.shape;
  auto *deltas = static_cast<float *>(gradients.records);
  const OwnTile<own, attentionTile> tile(inputs);
  const int firstKey = tile.position;
  const auto group = static_cast<int>(shape.heads / shape.keyHeads);

  typename Tiles::Totals gradK{}, gradV{};
  for (int member = 0; member < group; ++member) {
    const MaskedHead<HeadSize, T, To> head(inputs, tile.sample, tile.head * group + member);
    const int endQuery =
        head.mask().queriesOf({firstKey, firstKey + attentionTile}, head.length()).end;
    for (int firstQuery = firstKey; firstQuery < endQuery; firstQuery += attentionTile) {
      const Needed needed = head.template needed<own>(firstQuery, firstKey);
      const auto gradO = head.queryRows(gradients.gradO, shape.strideGradO, firstQuery);
      const Scores p = probabilities<own>(head, gradients.statistics, firstQuery, firstKey, needed);
      const uint32_t kept = head.template kept<own>(firstQuery, firstKey);
      Tiles::accumulate(gradV, head.drop(p, kept), gradO, needed);
      const Scores gradP = head.drop(Tiles::multiply(head.v(firstKey), gradO, needed), kept);
      const auto delta = head.template perQuery<own>(deltas, firstQuery);
      Tiles::accumulate(gradK, scoreGradient<own>(p, gradP, delta, shape.scale), head.q(firstQuery),
                        needed);
    }
  }
  const MaskedHead<HeadSize, T, To> head(inputs, tile.sample, tile.head * group);
  gradK.store(head.keyRows(gradients.gradK, shape.strideGradK, firstKey));
  gradV.store(head.keyRows(gradients.gradV, shape.strideGradV, firstKey));
}

inline std::string describePlainTiles(const std::string &reason) {
  return "plain tiles without tensor cores, which is slow, because " + reason;
}

/// `reason` says why tensor cores are not used.
template <int HeadSize, typename T, Attends To>
std::unique_ptr<Kernel> makePlainAttention(Device &device, const AttentionShape &shape,
                                           const std::string &reason) {
  static_assert(HeadSize >= 1 && HeadSize <= cudaLargestHead);
  assert(shape.headSize == HeadSize && shape.type == elementTypeOf<T> &&
         shape.documents == (To == Attends::Document));
  constexpr int sharedBytes = AttentionTiles<HeadSize, T>::sharedBytes;
  return createAttention(device, shape,
                         {{kernelEntry<attentionForward<HeadSize, T, To>>(), attentionTile,
                           attentionThreads, sharedBytes},
                          {kernelEntry<attentionQueryGradient<HeadSize, T, To>>(), attentionTile,
                           attentionThreads, sharedBytes},
                          {kernelEntry<attentionKeyValueGradient<HeadSize, T, To>>(), attentionTile,
                           attentionThreads, sharedBytes},
                          describePlainTiles(reason)});
}

/// Why the compiler finds a shape unfit for tensor cores on any GPU.
template <int HeadSize, typename T>
inline constexpr const char *whyUnfitForTensorCores =
    sizeof(T) != 2      ? "the precision is fp32"
    : HeadSize % 8 != 0 ? "the head size is no multiple of 8"
                        : "rows are not aligned to 16 bytes";

/// The factory for those shapes.
template <int HeadSize, typename T = float, Attends To = Attends::Sequence>
std::unique_ptr<Kernel> makeAttention(Device &device, const AttentionShape &shape) {
  return makePlainAttention<HeadSize, T, To>(device, shape, whyUnfitForTensorCores<HeadSize, T>);
}

} // namespace gptc::cuda
