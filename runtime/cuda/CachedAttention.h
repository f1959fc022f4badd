// The host side of attention over a key-value cache. Only the kernels read the position, so a CUDA
// graph can replay these launches at any position.
#pragma once

#include "runtime/cuda/Attention.h"
#include "support/contract/CachedAttentionShape.h"

namespace gptc::cuda {

/// Tensors hold elements of `shape.type`.
struct CacheArguments {
  static constexpr int threads = CachedAttentionShape::partKeys;

  CachedAttentionShape shape;
  const void *q, *k, *v;
  const int32_t *position;
  const void *sinks; ///< Null without sinks.
  void *o;
  void *cachedK, *cachedV; ///< Each is dense: [slot, key head, feature].
  float *records;
};

using CacheEntry = KernelEntry<CacheArguments>;

/// `store` takes a block for each query, `attend` one for each head and part, and `merge` one for
/// each head.
std::unique_ptr<Kernel> createDecodeAttention(Device &device, const CachedAttentionShape &shape,
                                              CacheEntry store, CacheEntry attend,
                                              CacheEntry merge);

/// `tiles` is a forward kernel for `Attends::Cache`.
std::unique_ptr<Kernel> createPrefillAttention(Device &device, const CachedAttentionShape &shape,
                                               CacheEntry store,
                                               const AttentionPass<AttentionOutputs> &tiles,
                                               std::string description);

} // namespace gptc::cuda
