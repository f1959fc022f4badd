// Attention over a key-value cache. Several queries use the tiles of Attention.h. Those give each
// query a vector lane, so a single query has code of its own, whose lanes are a head's features.
#pragma once

#include "runtime/cpu/Attention.h"
#include "runtime/cpu/CachedAttentionKernel.h"

namespace gptc::cpu {
namespace attention {

template <int HeadSize, typename Element>
class Decode {
public:
  static void attend(const void *q, const void *k, const void *v, int keys, float scale,
                     float *record) {
    Floats query[vectors], total[vectors] = {};
    forEachVector([&](int i, auto lanes) {
      query[i] = loadAt(lanes, static_cast<const Element *>(q)) * scale;
    });

    alignas(Floats) float scores[CachedAttentionShape::partKeys];
    for (int key = 0; key < keys; ++key) {
      const Element *row = static_cast<const Element *>(k) + key * HeadSize;
      // The values then arrive while the keys are in use, and memory has two streams to serve.
      for (int bytes = 0; bytes < rowBytes; bytes += lineFloats * floatBytes)
        prefetch<Cache::Second>(v, int64_t{key} * rowBytes + bytes);
      Floats products{};
      forEachVector([&](int i, auto lanes) { products += query[i] * loadAt(lanes, row); });
      scores[key] = sumOfLanes(products);
    }
    for (int key = keys; key % vectorLanes != 0; ++key)
      scores[key] = -infinity;

    Floats largest = splat(lowestFloat), weights{};
    for (int key = 0; key < keys; key += vectorLanes)
      largest = atLeast(largest, load(scores + key));
    record[HeadSize] = maxOfLanes(largest);
    for (int key = 0; key < keys; key += vectorLanes) {
      const Floats weight = math::boundedExp(load(scores + key) - record[HeadSize]);
      weights += weight;
      store(scores + key, weight);
    }
    record[HeadSize + 1] = sumOfLanes(weights);

    for (int key = 0; key < keys; ++key) {
      const Element *row = static_cast<const Element *>(v) + key * HeadSize;
      forEachVector([&](int i, auto lanes) { total[i] += loadAt(lanes, row) * scores[key]; });
    }
    forEachVector([&](int i, auto lanes) { lanes.store(record, total[i]); });
  }

  static void merge(const float *records, int64_t parts, void *o) {
    constexpr int recordFloats = HeadSize + 2;
    Floats largest = splat(lowestFloat), weights{}, total[vectors] = {};
    for (int64_t part = 0; part < parts; ++part)
      largest = atLeast(largest, splat(records[part * recordFloats + HeadSize]));
    for (int64_t part = 0; part < parts; ++part) {
      const float *record = records + part * recordFloats;
      const Floats factor = math::boundedExp(record[HeadSize] - largest);
      weights += factor * record[HeadSize + 1];
      forEachVector([&](int i, auto lanes) { total[i] += loadAt(lanes, record) * factor; });
    }
    forEachVector(
        [&](int i, auto lanes) { lanes.store(static_cast<Element *>(o), total[i] / weights); });
  }

private:
  static constexpr int vectors = ceilDiv(HeadSize, vectorLanes);
  static constexpr int rowBytes = HeadSize * sizeof(Element);

  /// Unlike a sweep, this is unrolled, so that arrays of vectors stay in registers.
  template <typename Body>
  GPTC_INLINE static void forEachVector(const Body &body) {
    constexpr int whole = HeadSize / vectorLanes;
#pragma GCC unroll 16
    for (int i = 0; i < whole; ++i)
      body(i, Lanes<vectorLanes>{int64_t{i} * vectorLanes});
    if constexpr (whole < vectors)
      body(whole, Lanes<HeadSize % vectorLanes>{int64_t{whole} * vectorLanes});
  }
};

} // namespace attention

template <int HeadSize, typename Element = float>
std::unique_ptr<Kernel> makeDecodeAttention(Device &device, const CachedAttentionShape &shape) {
  using Decode = attention::Decode<HeadSize, Element>;
  return makeDecodeAttention(device, shape, {Decode::attend, Decode::merge});
}

template <int HeadSize, typename Element = float>
std::unique_ptr<Kernel> makePrefillAttention(Device &device, const CachedAttentionShape &shape) {
  return makePrefillAttention(device, shape, attention::Forward<HeadSize, Element>::run);
}

} // namespace gptc::cpu
