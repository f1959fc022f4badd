// The cache is [keys or values, key head, slot, feature], so that a head's keys are contiguous.
#include "runtime/cpu/CachedAttentionKernel.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/CpuWorkspace.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

static_assert(CachedAttentionShape::partKeys % keyBlock == 0, "a block of keys must not wrap");

const void *sinkOf(const CachedAttentionShape &shape, const Call &call, int64_t head) {
  return shape.sinks ? advance(call.inputs[4], head, shape.type) : nullptr;
}

/// One launch's view of its cache. Making it stores the launch's keys and values.
class KeyValueCache {
public:
  KeyValueCache(const CachedAttentionShape &shape, const Call &call)
      : first(*static_cast<const int32_t *>(call.inputs[3])), shape(shape), data(call.outputs[1]) {
    for (int64_t row = 0; row < shape.queries; ++row) {
      for (int64_t head = 0; head < shape.keyHeads; ++head) {
        const auto copy = [&](void *slot, int input, int64_t stride, int64_t size) {
          std::memcpy(slot, advance(call.inputs[input], row * stride + head * size, shape.type),
                      size * elementBytes(shape.type));
        };
        copy(key(head, first + row), 1, shape.strideK, shape.headSize);
        copy(value(head, first + row), 2, shape.strideV, shape.valueSize);
      }
    }
  }

  void *key(int64_t head, int64_t position) const {
    return advance(data, rowOf(head, position) * shape.headSize, shape.type);
  }
  void *value(int64_t head, int64_t position) const {
    return advance(key(shape.keyHeads, 0), rowOf(head, position) * shape.valueSize, shape.type);
  }

  const int first; ///< The position of the launch's first query.

private:
  int64_t rowOf(int64_t head, int64_t position) const {
    return head * shape.capacity + shape.slotOf(position);
  }

  const CachedAttentionShape &shape;
  void *data;
};

class DecodeAttention final : public Kernel {
public:
  DecodeAttention(Threads &threads, const CachedAttentionShape &shape, DecodeFunctions functions)
      : threads(threads), shape(shape), functions(functions) {}

  void run(const Call &call) override {
    const KeyValueCache cache(shape, call);
    const int64_t parts = shape.partsSeenBy(cache.first);
    const int64_t group = shape.heads / shape.keyHeads;
    auto *records = static_cast<float *>(call.workspace);
    // A task serves all the query heads of its key head, so it fetches its keys from memory once.
    threads.forEach(shape.keyHeads * parts, [&](int64_t index, int /*thread*/) {
      const int64_t keyHead = index / parts, part = index % parts;
      const Positions keys = shape.keysOfPart(cache.first, static_cast<int>(part));
      for (int64_t head = keyHead * group; head < (keyHead + 1) * group; ++head)
        functions.attend(shape, advance(call.inputs[0], head * shape.headSize, shape.type),
                         cache.key(keyHead, keys.begin), cache.value(keyHead, keys.begin),
                         keys.end - keys.begin, records + shape.recordOf(head, part));
    });
    const int64_t headsPerTask = ceilDiv(elementsPerTask, parts * shape.valueSize);
    threads.forEach(ceilDiv(shape.heads, headsPerTask), [&](int64_t index, int /*thread*/) {
      const int64_t end = std::min((index + 1) * headsPerTask, shape.heads);
      for (int64_t head = index * headsPerTask; head < end; ++head)
        functions.merge(records + shape.recordOf(head, 0), parts, sinkOf(shape, call, head),
                        advance(call.outputs[0], head * shape.valueSize, shape.type));
    });
  }

  std::string describe() const override { return "one query, against parts of the cache"; }

private:
  Threads &threads;
  CachedAttentionShape shape;
  DecodeFunctions functions;
};

class PrefillAttention final : public Kernel {
public:
  PrefillAttention(Threads &threads, const CachedAttentionShape &shape,
                   decltype(AttentionFunctions::forward) forward)
      : threads(threads), shape(shape), tiled(shape.tiled(1)), forward(forward) {}

  void run(const Call &call) override {
    const KeyValueCache cache(shape, call);
    const int64_t blocks = ceilDiv(shape.queries, queryBlock), size = elementBytes(shape.type);
    threads.forEach(shape.heads * blocks, [&](int64_t index, int thread) {
      const int64_t head = index / blocks, keyHead = head / (shape.heads / shape.keyHeads);
      const int64_t row = index % blocks * queryBlock;
      const int firstKey = shape.mask().firstKeyOf(cache.first + static_cast<int>(row));
      const int64_t end = cache.first + std::min(row + queryBlock, shape.queries);
      forward(
          {.shape = &tiled,
           .mask = shape.mask(),
           .firstQuery = cache.first + row,
           .endQuery = end,
           .firstKey = int64_t{firstKey} / keyBlock * keyBlock,
           .endKey = end,
           .q = {advance(call.inputs[0], head * shape.headSize, shape.type), tiled.strideQ * size},
           .k = {cache.key(keyHead, 0), tiled.strideK * size},
           .v = {cache.value(keyHead, 0), tiled.strideV * size},
           .randomKey = nullptr,
           .site = 0,
           .firstRandomRow = 0,
           .scratch =
               advance(call.workspace, shape.resultBytes() + thread * attentionScratchBytes(tiled)),
           .queryOffset = cache.first,
           .keyRows = shape.capacity,
           .sink = sinkOf(shape, call, head)},
          {{advance(call.outputs[0], head * shape.valueSize, shape.type), tiled.strideO * size},
           static_cast<float *>(call.workspace) + head * shape.queries});
    });
  }

  std::string describe() const override { return "tiled, over the cache"; }

private:
  Threads &threads;
  CachedAttentionShape shape;
  AttentionShape tiled;
  decltype(AttentionFunctions::forward) forward;
};

} // namespace

std::unique_ptr<Kernel> makeDecodeAttention(Device &device, const CachedAttentionShape &shape,
                                            DecodeFunctions functions) {
  return std::make_unique<DecodeAttention>(threadsOf(device), shape, functions);
}

std::unique_ptr<Kernel> makePrefillAttention(Device &device, const CachedAttentionShape &shape,
                                             decltype(AttentionFunctions::forward) forward) {
  return std::make_unique<PrefillAttention>(threadsOf(device), shape, forward);
}

} // namespace gptc::cpu
