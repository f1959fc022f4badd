// Finds the longest `train.seq_len` that fits the budgets.
#pragma once

#include "gptc/Planner/Plan.h"

namespace gptc {

/// The search has compiled a strategy that fits at the returned length, under the keys that
/// `requested` states. `fitsNow` says whether `requested` itself fits, and `fixedPositions` whether
/// `model.max_position_embeddings` is a limit. Returns nothing without a budget, or for a
/// graph that does not use `{seq_len}`.
std::optional<LongestSequence> findLongestSequence(const Config &requested, const Target &target,
                                                   bool fitsNow, bool fixedPositions);

} // namespace gptc
