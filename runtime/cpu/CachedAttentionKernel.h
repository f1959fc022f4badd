// Launches attention over a key-value cache: stores the new keys and values, and hands tasks to the
// vector code that the generated source compiled for its head size.
#pragma once

#include "runtime/cpu/AttentionKernel.h"
#include "support/contract/CachedAttentionShape.h"

namespace gptc::cpu {

/// A record is as `CachedAttentionShape::recordOf` describes.
struct DecodeFunctions {
  /// Writes the record of one query against `keys` dense rows of keys and of values.
  void (*attend)(const CachedAttentionShape &shape, const void *q, const void *k, const void *v,
                 int keys, float *record);
  /// Merges consecutive records into one head of O. `sink` may be null.
  void (*merge)(const float *records, int64_t parts, const void *sink, void *o);
};

/// For a single query.
std::unique_ptr<Kernel> makeDecodeAttention(Device &device, const CachedAttentionShape &shape,
                                            DecodeFunctions functions);
std::unique_ptr<Kernel> makePrefillAttention(Device &device, const CachedAttentionShape &shape,
                                             decltype(AttentionFunctions::forward) forward);

} // namespace gptc::cpu
