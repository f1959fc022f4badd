// The device code of attention over a key-value cache. Several queries use the forward kernels of
// training. A single query would leave their tiles empty, so it splits the keys among blocks
// instead, and a second kernel merges the blocks' results in a fixed order.
#pragma once

#include "runtime/cuda/AttentionKernels.h"
#include "runtime/cuda/CachedAttention.h"

namespace gptc::cuda {

template <typename T>
__global__ void __launch_bounds__(CacheArguments::threads) storeInCache(CacheArguments arguments) {
  const CachedAttentionShape &shape = arguments.shape;
  const int64_t row = blockIdx.x, width = shape.keyHeads * shape.headSize;
  const int64_t start = (loadScalar(arguments.position) + row) * width;
  const auto copy = [&](void *cached, const void *given, int64_t stride) {
    for (int64_t column = threadIdx.x; column < width; column += CacheArguments::threads)
      static_cast<T *>(cached)[start + column] =
          loadAligned<T>(static_cast<const T *>(given) + row * stride + column);
  };
  copy(arguments.cachedK, arguments.k, shape.strideK);
  copy(arguments.cachedV, arguments.v, shape.strideV);
}

/// A block writes the record of one head and one part of the keys.
template <int HeadSize, typename T>
__global__ void __launch_bounds__(CacheArguments::threads) attendToPart(CacheArguments arguments) {
  constexpr int threads = CacheArguments::threads, warps = threads / warpThreads;
  constexpr int held = (HeadSize + warpThreads - 1) / warpThreads;
  const CachedAttentionShape &shape = arguments.shape;
  // Adjacent blocks are the heads of one part, so a group's heads share their keys in the L2 cache.
  const auto heads = static_cast<int>(shape.heads), thread = static_cast<int>(threadIdx.x);
  const int head = blockIdx.x % heads, part = blockIdx.x / heads;
  const int left = loadScalar(arguments.position) + 1 - part * threads;
  if (left <= 0)
    return;
  const int keys = left < threads ? left : threads;
  const int64_t stride = shape.keyHeads * HeadSize;
  const int64_t start =
      stride * part * threads + head / (heads / static_cast<int>(shape.keyHeads)) * HeadSize;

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
    const auto products =
        query * loadRow(static_cast<const T *>(arguments.cachedK) + start + key * stride);
    float sum = 0;
    GPTC_UNROLL
    for (int i = 0; i < held; ++i)
      sum += products[i];
    sum = reduceLanes<warpThreads>(wholeWarp, sum, Add());
    if (laneOfWarp() == 0)
      scores[key] = sum * shape.scale;
  }
  syncBlock();

  const float score = thread < keys ? scores[thread] : -INFINITY;
  const float largest = ThreadGroup<threads>::reduce(score, Max());
  scores[thread] = expf(score - largest);
  // The barriers of this reduction also make the weights visible to the loop below.
  const float weights = ThreadGroup<threads>::reduce(scores[thread], Add());

  float *record = arguments.records + shape.recordOf(head, part);
  for (int column = thread; column < HeadSize; column += threads) {
    const T *v = static_cast<const T *>(arguments.cachedV) + start + column;
    float total = 0;
    GPTC_UNROLL_BY(8)
    for (int key = 0; key < keys; ++key)
      total += scores[key] * loadScalar(v + key * stride);
    record[column] = total;
  }
  if (thread == 0) {
    record[HeadSize] = largest;
    record[HeadSize + 1] = weights;
  }
}

template <int HeadSize, typename T>
__global__ void __launch_bounds__(CacheArguments::threads) mergeParts(CacheArguments arguments) {
  const int head = blockIdx.x;
  const int parts = loadScalar(arguments.position) / CachedAttentionShape::partKeys + 1;
  const auto recordOf = [&](int part) {
    return arguments.records + arguments.shape.recordOf(head, part);
  };
  for (int column = threadIdx.x; column < HeadSize; column += CacheArguments::threads) {
    float largest = lowestFloat, weights = 0, total = 0;
    for (int part = 0; part < parts; ++part)
      largest = fmaxf(largest, loadScalar(recordOf(part) + HeadSize));
    for (int part = 0; part < parts; ++part) {
      const float factor = expf(loadScalar(recordOf(part) + HeadSize) - largest);
      weights += factor * loadScalar(recordOf(part) + HeadSize + 1);
      total += factor * loadScalar(recordOf(part) + column);
    }
    static_cast<T *>(arguments.o)[head * HeadSize + column] = narrow<T>(total / weights);
  }
}

template <int HeadSize, typename T = float>
std::unique_ptr<Kernel> makeDecodeAttention(Device &device, const CachedAttentionShape &shape) {
  assert(shape.queries == 1 && shape.headSize == HeadSize && shape.type == elementTypeOf<T>);
  return createDecodeAttention(device, shape, kernelEntry<storeInCache<T>>(),
                               kernelEntry<attendToPart<HeadSize, T>>(),
                               kernelEntry<mergeParts<HeadSize, T>>());
}

/// `reason` says why tensor cores are not used.
template <int HeadSize, typename T = float>
std::unique_ptr<Kernel>
makePrefillAttention(Device &device, const CachedAttentionShape &shape,
                     const std::string &reason = whyUnfitForTensorCores<HeadSize, T>) {
  assert(shape.headSize == HeadSize && shape.type == elementTypeOf<T>);
  return createPrefillAttention(device, shape, kernelEntry<storeInCache<T>>(),
                                {kernelEntry<attentionForward<HeadSize, T, Attends::Cache>>(),
                                 attentionTile, attentionThreads,
                                 AttentionTiles<HeadSize, T>::sharedBytes},
                                describePlainTiles(reason));
}

/// The rows of Q and O must be aligned to 16 bytes.
template <int HeadSize, typename T>
std::unique_ptr<Kernel> makeFlashPrefillAttention(Device &device,
                                                  const CachedAttentionShape &shape) {
  assert(shape.headSize == HeadSize && shape.type == elementTypeOf<T>);
  if constexpr (builtSm < 80)
    return makePrefillAttention<HeadSize, T>(device, shape, whyTooOldForFlash(builtSm));
  else
    return createPrefillAttention(
        device, shape, kernelEntry<storeInCache<T>>(),
        flashPass<FlashPass::Forward, HeadSize, T, false, Attends::Cache>(sharedBytesLimit(device)),
        "flash tiles on tensor cores");
}

} // namespace gptc::cuda
