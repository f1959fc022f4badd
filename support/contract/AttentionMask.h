// Which keys each query attends to. The kernels of both targets take from here their masks and the
// tiles to skip, and the compiler takes its FLOP counts from here.
#pragma once

#include "support/base/HostDevice.h"

namespace gptc {

/// The positions [begin, end) of a sequence.
struct Positions {
  int begin, end;
};

/// The mask of one sequence, which today is always the causal mask. The kernels themselves assume
/// that a query sees its own position and no later one. They also assume that the keys it sees are
/// contiguous, and that a later query's first key is no earlier. Sliding windows and document masks
/// have these properties too. cuDNN has its own masks; see cudnn/AttentionGraph.h.
struct AttentionMask {
  /// The share of a long sequence's scores that are visible.
  static constexpr double visibleShare = 0.5;

  GPTC_HOST_DEVICE bool hides(int query, int key) const { return key > query; }

  /// The keys that any of `queries` sees.
  GPTC_HOST_DEVICE Positions keysOf(Positions queries) const { return {0, queries.end}; }
  /// The queries, in a sequence of `length`, that see any of `keys`.
  GPTC_HOST_DEVICE Positions queriesOf(Positions keys, int length) const {
    return {keys.begin, length};
  }

  /// False only if every score of this tile is hidden, so that the tile can be skipped.
  GPTC_HOST_DEVICE bool showsAny(Positions queries, Positions keys) const {
    return keys.begin < queries.end;
  }
  /// False only if every score of this tile is visible, so that it needs no masking.
  GPTC_HOST_DEVICE bool hidesAny(Positions queries, Positions keys) const {
    return keys.end > queries.begin;
  }
  /// `hidesAny` for the kernel that owns keys. The comparison is written the other way round only
  /// so that this kernel's PTX can be compared with earlier builds'.
  GPTC_HOST_DEVICE bool isHiddenFromAny(Positions keys, Positions queries) const {
    return queries.begin < keys.end;
  }
};

} // namespace gptc
