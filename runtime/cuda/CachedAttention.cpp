// Launches the kernels of attention over a key-value cache.
#include "runtime/cuda/CachedAttention.h"

#include "runtime/cuda/CudaDevice.h"

namespace gptc::cuda {
namespace {

CacheArguments cacheArgumentsOf(const CachedAttentionShape &shape, const Call &call) {
  const int64_t keyBytes =
      shape.capacity * shape.keyHeads * shape.headSize * elementBytes(shape.type);
  return {.shape = shape,
          .q = call.inputs[0],
          .k = call.inputs[1],
          .v = call.inputs[2],
          .position = static_cast<const int32_t *>(call.inputs[3]),
          .sinks = shape.sinks ? call.inputs[4] : nullptr,
          .o = call.outputs[0],
          .cachedK = call.outputs[1],
          .cachedV = static_cast<char *>(call.outputs[1]) + keyBytes,
          .records = static_cast<float *>(call.workspace)};
}

class DecodeAttention final : public Kernel {
public:
  DecodeAttention(CudaDevice &device, const CachedAttentionShape &shape, CacheEntry store,
                  CacheEntry attend, CacheEntry merge)
      : device(device), shape(shape), store(store), attend(attend), merge(merge) {
    device.load(store.address, 0);
    device.load(attend.address, sharedBytes);
    device.load(merge.address, 0);
  }

  void run(const Call &call) override {
    const CacheArguments arguments = cacheArgumentsOf(shape, call);
    device.launch(store, {1, threads, 0}, arguments);
    device.launch(attend, {shape.heads * shape.parts(), threads, sharedBytes}, arguments);
    device.launch(merge, {shape.heads, threads, 0}, arguments);
  }

  std::string describe() const override { return "one query, against parts of the cache"; }

private:
  static constexpr int threads = CacheArguments::threads;
  /// A float for each warp, and one for each key.
  static constexpr int sharedBytes = (threads / warpThreads + threads) * sizeof(float);

  CudaDevice &device;
  CachedAttentionShape shape;
  CacheEntry store, attend, merge;
};

class PrefillAttention final : public Kernel {
public:
  PrefillAttention(CudaDevice &device, const CachedAttentionShape &shape, CacheEntry store,
                   const AttentionPass<AttentionOutputs> &tiles, std::string description)
      : device(device), shape(shape), store(store), tiles(tiles),
        description(std::move(description)) {
    device.load(store.address, 0);
    device.load(tiles.entry.address, tiles.sharedBytes);
  }

  void run(const Call &call) override {
    const CacheArguments arguments = cacheArgumentsOf(shape, call);
    device.launch(store, {shape.queries, CacheArguments::threads, 0}, arguments);
    const AttentionInputs inputs{.shape = shape.tiled(shape.keyHeads),
                                 .tiles = static_cast<int>(ceilDiv(shape.queries, tiles.ownRows)),
                                 .q = arguments.q,
                                 .k = arguments.cachedK,
                                 .v = arguments.cachedV,
                                 .randomKey = nullptr,
                                 .site = 0,
                                 .documentStarts = nullptr,
                                 .queryOffset = arguments.position,
                                 .capacity = static_cast<int>(shape.capacity),
                                 .sinks = arguments.sinks};
    device.launch(tiles.entry, {shape.heads * inputs.tiles, tiles.threads, tiles.sharedBytes},
                  inputs, AttentionOutputs{arguments.o, arguments.records});
  }

  std::string describe() const override { return description; }

private:
  CudaDevice &device;
  CachedAttentionShape shape;
  CacheEntry store;
  AttentionPass<AttentionOutputs> tiles;
  std::string description;
};

} // namespace

std::unique_ptr<Kernel> createDecodeAttention(Device &device, const CachedAttentionShape &shape,
                                              CacheEntry store, CacheEntry attend,
                                              CacheEntry merge) {
  return std::make_unique<DecodeAttention>(CudaDevice::from(device), shape, store, attend, merge);
}

std::unique_ptr<Kernel> createPrefillAttention(Device &device, const CachedAttentionShape &shape,
                                               CacheEntry store,
                                               const AttentionPass<AttentionOutputs> &tiles,
                                               std::string description) {
  return std::make_unique<PrefillAttention>(CudaDevice::from(device), shape, store, tiles,
                                            std::move(description));
}

} // namespace gptc::cuda
