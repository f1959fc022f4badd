// The cache is [keys or values, key head, position, feature], so that a head's keys are contiguous.
#include "runtime/cpu/CachedAttentionKernel.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/CpuWorkspace.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

/// One launch's view of its cache. Making it stores the launch's keys and values.
class KeyValueCache {
public:
  KeyValueCache(const CachedAttentionShape &shape, const Call &call)
      : first(*static_cast<const int32_t *>(call.inputs[3])), shape(shape), data(call.outputs[1]) {
    const int64_t bytes = shape.headSize * elementBytes(shape.type);
    for (int64_t row = 0; row < shape.queries; ++row) {
      for (int64_t head = 0; head < shape.keyHeads; ++head) {
        const auto source = [&](int input, int64_t stride) {
          return advance(call.inputs[input], row * stride + head * shape.headSize, shape.type);
        };
        std::memcpy(key(head, first + row), source(1, shape.strideK), bytes);
        std::memcpy(value(head, first + row), source(2, shape.strideV), bytes);
      }
    }
  }

  void *key(int64_t head, int64_t position) const {
    return advance(data, (head * shape.capacity + position) * shape.headSize, shape.type);
  }
  void *value(int64_t head, int64_t position) const { return key(shape.keyHeads + head, position); }

  const int64_t first; ///< The position of the launch's first query.

private:
  const CachedAttentionShape &shape;
  void *data;
};

class DecodeAttention final : public Kernel {
public:
  DecodeAttention(Threads &threads, const CachedAttentionShape &shape, DecodeFunctions functions)
      : threads(threads), shape(shape), functions(functions) {}

  void run(const Call &call) override {
    constexpr int64_t partKeys = CachedAttentionShape::partKeys;
    const KeyValueCache cache(shape, call);
    const int64_t keys = cache.first + 1, parts = ceilDiv(keys, partKeys);
    const int64_t group = shape.heads / shape.keyHeads;
    auto *records = static_cast<float *>(call.workspace);
    // A task serves all the query heads of its key head, so it fetches its keys from memory once.
    threads.forEach(shape.keyHeads * parts, [&](int64_t index, int /*thread*/) {
      const int64_t keyHead = index / parts, part = index % parts, firstKey = part * partKeys;
      for (int64_t head = keyHead * group; head < (keyHead + 1) * group; ++head)
        functions.attend(advance(call.inputs[0], head * shape.headSize, shape.type),
                         cache.key(keyHead, firstKey), cache.value(keyHead, firstKey),
                         static_cast<int>(std::min(partKeys, keys - firstKey)), shape.scale,
                         records + shape.recordOf(head, part));
    });
    const int64_t headsPerTask = ceilDiv(elementsPerTask, parts * shape.headSize);
    threads.forEach(ceilDiv(shape.heads, headsPerTask), [&](int64_t index, int /*thread*/) {
      const int64_t end = std::min((index + 1) * headsPerTask, shape.heads);
      for (int64_t head = index * headsPerTask; head < end; ++head)
        functions.merge(records + shape.recordOf(head, 0), parts,
                        advance(call.outputs[0], head * shape.headSize, shape.type));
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
      : threads(threads), shape(shape), tiled(shape.tiled(shape.headSize)), forward(forward) {}

  void run(const Call &call) override {
    const KeyValueCache cache(shape, call);
    const int64_t blocks = ceilDiv(shape.queries, queryBlock), size = elementBytes(shape.type);
    threads.forEach(shape.heads * blocks, [&](int64_t index, int thread) {
      const int64_t head = index / blocks, keyHead = head / (shape.heads / shape.keyHeads);
      const int64_t row = index % blocks * queryBlock, column = head * shape.headSize;
      const int64_t end = cache.first + std::min(row + queryBlock, shape.queries);
      forward({.shape = &tiled,
               .mask = {},
               .firstQuery = cache.first + row,
               .endQuery = end,
               .firstKey = 0,
               .endKey = end,
               .q = {advance(call.inputs[0], column, shape.type), tiled.strideQ * size},
               .k = {cache.key(keyHead, 0), tiled.strideK * size},
               .v = {cache.value(keyHead, 0), tiled.strideV * size},
               .randomKey = nullptr,
               .site = 0,
               .firstRandomRow = 0,
               .scratch = advance(call.workspace,
                                  shape.resultBytes() + thread * attentionScratchBytes(tiled)),
               .queryOffset = cache.first},
              {{advance(call.outputs[0], column, shape.type), tiled.strideO * size},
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
