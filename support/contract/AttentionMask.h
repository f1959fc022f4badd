// Which keys each query attends to. The kernels of both targets take from here their masks and the
// tiles to skip, and the compiler takes its FLOP counts from here.
#pragma once

#include "support/base/HostDevice.h"

#include <cstdint>

namespace gptc {

/// The positions [begin, end) of a sequence.
struct Positions {
  int begin, end;
};

/// The mask of one sequence. A query sees the keys from `firstKeyOf` up to its own position, and a
/// later query's first key is no earlier. The kernels rely on both. Without `documentStarts` and
/// `window` this is the causal mask. cuDNN has its own masks; see cudnn/AttentionGraph.h.
struct AttentionMask {
  /// The share of a long sequence's scores that the mask leaves visible: a triangle, less the one
  /// below the window. Documents are known only at run time, so FLOP counts take each sequence as
  /// one document.
  static constexpr double visibleShare(int64_t sequence, int64_t window) {
    const double width = window ? static_cast<double>(window) / static_cast<double>(sequence) : 1;
    return width - width * width / 2;
  }

  /// Null, or for each position, the position at which its document starts.
  const int32_t *documentStarts = nullptr;
  /// The last position that `documentStarts` covers. A tile may reach past it, and the queries
  /// there count as part of the last document.
  int lastPosition = 0;
  /// The most keys that a query sees, counting its own, or 0 for no limit.
  int window = 0;

  GPTC_HOST_DEVICE bool isCausal() const { return !documentStarts && !window; }

  GPTC_HOST_DEVICE int firstKeyOf(int query) const {
    const int start = documentStarts ? documentStartOf(query) : 0;
    return window && query - window >= start ? query - window + 1 : start;
  }
  GPTC_HOST_DEVICE int documentStartOf(int query) const {
    return documentStarts[query < lastPosition ? query : lastPosition];
  }
  /// Whether `key` comes before the first key that `query` sees.
  GPTC_HOST_DEVICE bool isTooEarly(int query, int key) const {
    if (window && query - key >= window)
      return true;
    return documentStarts && key < documentStartOf(query);
  }
  GPTC_HOST_DEVICE bool hides(int query, int key) const {
    return key > query || isTooEarly(query, key);
  }

  /// The keys that any of `queries` sees.
  GPTC_HOST_DEVICE Positions keysOf(Positions queries) const {
    return {firstKeyOf(queries.begin), queries.end};
  }
  /// The queries, in a sequence of `length`, that see any of `keys`. This is a binary search, so
  /// keep it out of inner loops.
  GPTC_HOST_DEVICE Positions queriesOf(Positions keys, int length) const {
    int end = window && keys.end - 1 + window < length ? keys.end - 1 + window : length;
    if (documentStarts) {
      for (int seeing = keys.end; seeing < end;) {
        const int middle = (seeing + end) / 2;
        if (isTooEarly(middle, keys.end - 1))
          end = middle;
        else
          seeing = middle + 1;
      }
    }
    return {keys.begin, end};
  }

  /// False only if every score of this tile is hidden, so that the tile can be skipped.
  GPTC_HOST_DEVICE bool showsAny(Positions queries, Positions keys) const {
    return keys.begin < queries.end && !isTooEarly(queries.begin, keys.end - 1);
  }
  /// False only if every score of this tile is visible, so that it needs no masking.
  GPTC_HOST_DEVICE bool hidesAny(Positions queries, Positions keys) const {
    return keys.end > queries.begin || isTooEarly(queries.end - 1, keys.begin);
  }
};

} // namespace gptc
