// The device code of attention over a key-value cache. Several queries use the forward kernels of
// training. A single query would leave their tiles empty, so it splits the keys among blocks
// instead, and a second kernel merges the blocks' results in a fixed order.
#pragma once

#include "runtime/cuda/AttentionKernels.h"
#include "runtime/cuda/CachedAttention.h"

#include <bit>

namespace gptc::cuda {

template <typename T>
__global__ void __launch_bounds__(CacheArguments::threads) storeInCache(CacheArguments arguments) {
  const CachedAttentionShape &shape = arguments.shape;
  const int64_t row = blockIdx.x, slot = shape.slotOf(loadScalar(arguments.position) + row);
  const auto copy = [&](void *cached, const void *given, int64_t stride, int64_t width) {
    for (int64_t column = threadIdx.x; column < width; column += CacheArguments::threads)
      static_cast<T *>(cached)[slot * width + column] =
          loadAligned<T>(static_cast<const T *>(given) + row * stride + column);
  };
  copy(arguments.cachedK, arguments.k, shape.strideK, shape.keyHeads * shape.headSize);
  copy(arguments.cachedV, arguments.v, shape.strideV, shape.keyHeads * shape.valueSize);
}

/// A `Vector`'s length is a power of two.
template <int HeadSize>
inline constexpr int columnsPerLane = std::bit_ceil<unsigned>(ceilDiv(HeadSize, warpThreads));

/// A block writes the record of one head and one part of the keys.
template <int HeadSize, typename T, typename Options>
__global__ void __launch_bounds__(CacheArguments::threads) attendToPart(CacheArguments arguments) {
  constexpr int threads = CacheArguments::threads, warps = threads / warpThreads;
  constexpr int held = columnsPerLane<HeadSize>, valueSize = Options::valueSize;
  const CachedAttentionShape &shape = arguments.shape;
  // Adjacent blocks are the heads of one part, so a group's heads share their keys in the L2 cache.
  const auto heads = static_cast<int>(shape.heads), thread = static_cast<int>(threadIdx.x);
  const int head = blockIdx.x % heads, part = blockIdx.x / heads;
  const Positions seen = shape.keysOfPart(loadScalar(arguments.position), part);
  const int keys = seen.end - seen.begin;
  if (keys <= 0)
    return;
  const int slot = Options::window ? seen.begin % static_cast<int>(shape.capacity) : seen.begin;
  const int64_t firstRow =
      slot * shape.keyHeads + head / (heads / static_cast<int>(shape.keyHeads));
  const int64_t strideK = shape.keyHeads * HeadSize, strideV = shape.keyHeads * valueSize;

  // A warp takes one key at a time, so that its loads are contiguous.
  const auto loadRow = [](const T *row) {
    return makeVector<held>([&](int i) {
      const int column = i * warpThreads + laneOfWarp();
      return column < HeadSize ? loadScalar(row + column) : 0.0F;
    });
  };
  const auto query = loadRow(static_cast<const T *>(arguments.q) + head * HeadSize);
  float *scores = sharedMemory<float>() + warps; // `ThreadGroup::reduce` uses the floats before.
  GPTC_UNROLL_BY(4)
  for (int key = thread / warpThreads; key < keys; key += warps) {
    const auto products = query * loadRow(static_cast<const T *>(arguments.cachedK) +
                                          firstRow * HeadSize + key * strideK);
    float sum = 0;
    GPTC_UNROLL
    for (int i = 0; i < held; ++i)
      sum += products[i];
    sum = reduceLanes<warpThreads>(wholeWarp, sum, Add());
    if (laneOfWarp() == 0)
      scores[key] = sum * shape.scale;
  }
  syncBlock();

  const auto cap = [&](float score) {
    return Options::softcap ? shape.softcap * tanhf(score / shape.softcap) : score;
  };
  const float score = thread < keys ? cap(scores[thread]) : -INFINITY;
  const float largest = ThreadGroup<threads>::reduce(score, Max());
  scores[thread] = expf(score - largest);
  // The barriers of this reduction also make the weights visible to the loop below.
  const float weights = ThreadGroup<threads>::reduce(scores[thread], Add());

  float *record = arguments.records + shape.recordOf(head, part);
  for (int column = thread; column < valueSize; column += threads) {
    const T *v = static_cast<const T *>(arguments.cachedV) + firstRow * valueSize + column;
    float total = 0;
    GPTC_UNROLL_BY(8)
    for (int key = 0; key < keys; ++key)
      total += scores[key] * loadScalar(v + key * strideV);
    record[column] = total;
  }
  if (thread == 0) {
    record[valueSize] = largest;
    record[valueSize + 1] = weights;
  }
}

template <int ValueSize, typename T>
__global__ void __launch_bounds__(CacheArguments::threads) mergeParts(CacheArguments arguments) {
  const int head = blockIdx.x;
  const int parts = arguments.shape.partsSeenBy(loadScalar(arguments.position));
  const float sink =
      arguments.sinks ? loadScalar(static_cast<const T *>(arguments.sinks) + head) : -INFINITY;
  const auto recordOf = [&](int part) {
    return arguments.records + arguments.shape.recordOf(head, part);
  };
  for (int column = threadIdx.x; column < ValueSize; column += CacheArguments::threads) {
    float largest = fmaxf(sink, lowestFloat), total = 0;
    for (int part = 0; part < parts; ++part)
      largest = fmaxf(largest, loadScalar(recordOf(part) + ValueSize));
    float weights = expf(sink - largest);
    for (int part = 0; part < parts; ++part) {
      const float factor = expf(loadScalar(recordOf(part) + ValueSize) - largest);
      weights += factor * loadScalar(recordOf(part) + ValueSize + 1);
      total += factor * loadScalar(recordOf(part) + column);
    }
    static_cast<T *>(arguments.o)[head * ValueSize + column] = narrow<T>(total / weights);
  }
}

template <int HeadSize, typename T, typename Options>
using CacheVariant = AttentionVariant<HeadSize, T, Attends::Cache, Options>;

template <int HeadSize, typename T = float, typename Options = AttentionOptions<HeadSize>>
std::unique_ptr<Kernel> makeDecodeAttention(Device &device, const CachedAttentionShape &shape) {
  assert((shape.queries == 1 && CacheVariant<HeadSize, T, Options>::fits(shape.tiled(1))));
  return createDecodeAttention(device, shape, kernelEntry<storeInCache<T>>(),
                               kernelEntry<attendToPart<HeadSize, T, Options>>(),
                               kernelEntry<mergeParts<Options::valueSize, T>>());
}

/// `reason` says why tensor cores are not used.
template <int HeadSize, typename T = float, typename Options = AttentionOptions<HeadSize>>
std::unique_ptr<Kernel> makePrefillAttention(
    Device &device, const CachedAttentionShape &shape,
    const std::string &reason = whyUnfitForTensorCores<CacheVariant<HeadSize, T, Options>>) {
  using Variant = CacheVariant<HeadSize, T, Options>;
  static_assert(CachedAttentionShape::partKeys % attentionTile == 0, "a tile must not wrap");
  assert(Variant::fits(shape.tiled(1)));
  return createPrefillAttention(device, shape, kernelEntry<storeInCache<T>>(),
                                {kernelEntry<attentionForward<Variant>>(), attentionTile,
                                 attentionThreads, plainSharedBytes<Variant>},
                                describePlainTiles(reason));
}

/// The rows of Q and O must be aligned to 16 bytes.
template <int HeadSize, typename T, typename Options = AttentionOptions<HeadSize>>
std::unique_ptr<Kernel> makeFlashPrefillAttention(Device &device,
                                                  const CachedAttentionShape &shape) {
  using Variant = CacheVariant<HeadSize, T, Options>;
  assert(Variant::fits(shape.tiled(1)));
  if constexpr (builtSm < 80)
    return makePrefillAttention<HeadSize, T, Options>(device, shape,
                                                      whyTooOldForTensorCores(builtSm));
  else
    return createPrefillAttention(
        device, shape, kernelEntry<storeInCache<T>>(),
        flashPass<FlashPass::Forward, Variant, false>(sharedBytesLimit(device)),
        "flash tiles on tensor cores");
}

} // namespace gptc::cuda
