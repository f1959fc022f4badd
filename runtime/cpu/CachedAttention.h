// Attention over a key-value cache. Several queries use the tiles of Attention.h. Those give each
// query a vector lane, so a single query has code of its own, whose lanes are a head's features.
#pragma once

#include "runtime/cpu/Attention.h"
#include "runtime/cpu/CachedAttentionKernel.h"

namespace gptc::cpu {
namespace attention {

template <int HeadSize, typename Element, int ValueSize>
class Decode {
public:
  static void attend(const CachedAttentionShape &shape, const void *q, const void *k, const void *v,
                     int keys, float *record) {
    Floats query[vectors<HeadSize>], total[vectors<ValueSize>] = {};
    forEachVector<HeadSize>([&](int i, auto lanes) {
      query[i] = loadAt(lanes, static_cast<const Element *>(q)) * shape.scale;
    });

    alignas(Floats) float scores[CachedAttentionShape::partKeys];
    for (int key = 0; key < keys; ++key) {
      const Element *row = static_cast<const Element *>(k) + key * HeadSize;
      // The values then arrive while the keys are in use, and memory has two streams to serve.
      for (int bytes = 0; bytes < rowBytes; bytes += lineFloats * floatBytes)
        prefetch<Cache::Second>(v, int64_t{key} * rowBytes + bytes);
      Floats products{};
      forEachVector<HeadSize>(
          [&](int i, auto lanes) { products += query[i] * loadAt(lanes, row); });
      scores[key] = sumOfLanes(products);
    }
    for (int key = keys; key % vectorLanes != 0; ++key)
      scores[key] = -infinity;
    if (shape.softcap > 0)
      for (int key = 0; key < keys; key += vectorLanes) {
        const Floats capped = shape.softcap * math::tanh(load(scores + key) / shape.softcap);
        store(scores + key, laneNumbers() + key < keys ? capped : splat(-infinity));
      }

    Floats largest = splat(lowestFloat), weights{};
    for (int key = 0; key < keys; key += vectorLanes)
      largest = atLeast(largest, load(scores + key));
    record[ValueSize] = maxOfLanes(largest);
    for (int key = 0; key < keys; key += vectorLanes) {
      const Floats weight = math::boundedExp(load(scores + key) - record[ValueSize]);
      weights += weight;
      store(scores + key, weight);
    }
    record[ValueSize + 1] = sumOfLanes(weights);

    for (int key = 0; key < keys; ++key) {
      const Element *row = static_cast<const Element *>(v) + key * ValueSize;
      forEachVector<ValueSize>(
          [&](int i, auto lanes) { total[i] += loadAt(lanes, row) * scores[key]; });
    }
    forEachVector<ValueSize>([&](int i, auto lanes) { lanes.store(record, total[i]); });
  }

  static void merge(const float *records, int64_t parts, const void *sink, void *o) {
    constexpr int recordFloats = ValueSize + 2;
    const Floats sinkScore = splat(sink ? loadSink<Element>(sink) : -infinity);
    Floats largest = atLeast(sinkScore, splat(lowestFloat)), total[vectors<ValueSize>] = {};
    for (int64_t part = 0; part < parts; ++part)
      largest = atLeast(largest, splat(records[part * recordFloats + ValueSize]));
    Floats weights = sink ? math::boundedExp(sinkScore - largest) : Floats{};
    for (int64_t part = 0; part < parts; ++part) {
      const float *record = records + part * recordFloats;
      const Floats factor = math::boundedExp(record[ValueSize] - largest);
      weights += factor * record[ValueSize + 1];
      forEachVector<ValueSize>(
          [&](int i, auto lanes) { total[i] += loadAt(lanes, record) * factor; });
    }
    forEachVector<ValueSize>(
        [&](int i, auto lanes) { lanes.store(static_cast<Element *>(o), total[i] / weights); });
  }

private:
  template <int Size>
  static constexpr int vectors = ceilDiv(Size, vectorLanes);
  static constexpr int rowBytes = ValueSize * sizeof(Element);

  /// Unlike a sweep, this is unrolled, so that arrays of vectors stay in registers.
  template <int Size, typename Body>
  GPTC_INLINE static void forEachVector(const Body &body) {
    constexpr int whole = Size / vectorLanes;
#pragma GCC unroll 16
    for (int i = 0; i < whole; ++i)
      body(i, Lanes<vectorLanes>{int64_t{i} * vectorLanes});
    if constexpr (whole < vectors<Size>)
      body(whole, Lanes<Size % vectorLanes>{int64_t{whole} * vectorLanes});
  }
};

} // namespace attention

template <int HeadSize, typename Element = float, int ValueSize = HeadSize>
std::unique_ptr<Kernel> makeDecodeAttention(Device &device, const CachedAttentionShape &shape) {
  using Decode = attention::Decode<HeadSize, Element, ValueSize>;
  return makeDecodeAttention(device, shape, {Decode::attend, Decode::merge});
}

template <int HeadSize, typename Element = float, int ValueSize = HeadSize>
std::unique_ptr<Kernel> makePrefillAttention(Device &device, const CachedAttentionShape &shape) {
  return makePrefillAttention(device, shape, attention::Forward<HeadSize, Element, ValueSize>::run);
}

} // namespace gptc::cpu
