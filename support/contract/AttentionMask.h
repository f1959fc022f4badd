// Which keys each query attends to. The kernels of both targets take their loop bounds and their
// masks from here, and the compiler takes its FLOP counts from here.
#pragma once

#include "support/base/HostDevice.h"

namespace gptc {

/// The positions [begin, end) of a sequence.
struct Positions {
  int begin, end;
};

/// The causal mask. The kernels rely on three things: a query sees itself and no later key, the
/// keys that it sees are contiguous, and a later query's first key is no earlier. Sliding windows
/// and document masks have these properties too. cuDNN has its own masks; see
/// cudnn/AttentionGraph.h.
struct AttentionMask {
  /// The share of a long sequence's scores that are visible.
  static constexpr double visibleShare = 0.5;

  static GPTC_HOST_DEVICE bool hides(int query, int key) { return key > query; }

  /// The keys that any of `queries` sees.
  static GPTC_HOST_DEVICE Positions keysOf(Positions queries) { return {0, queries.end}; }
  /// The queries, in a sequence of `length`, that see any of `keys`.
  static GPTC_HOST_DEVICE Positions queriesOf(Positions keys, int length) {
    return {keys.begin, length};
  }

  /// False if every score of this tile is hidden, so that the tile can be skipped.
  static GPTC_HOST_DEVICE bool showsAny(Positions queries, Positions keys) {
    return keys.begin < queries.end;
  }
  /// False if every score of this tile is visible, so that it needs no masking.
  static GPTC_HOST_DEVICE bool hidesAny(Positions queries, Positions keys) {
    return keys.end > queries.begin;
  }
  /// The same test for a kernel that owns keys, with the loop's variable on the left as above.
  static GPTC_HOST_DEVICE bool isHiddenFromAny(Positions keys, Positions queries) {
    return queries.begin < keys.end;
  }
};

} // namespace gptc
