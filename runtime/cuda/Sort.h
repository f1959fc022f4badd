// Groups the tokens' expert choices into contiguous rows per expert, with a stable counting sort
// that uses no atomics.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cuda {

struct SortArguments {
  static constexpr int threads = 256;
  /// An integer for each thread and for each expert.
  static constexpr int sharedBytes = (threads + maxExperts) * sizeof(int32_t);

  int experts, choices, rows, pieces;
  const int32_t *ids;
  RowOrder *order;
  int32_t *counts;
  /// [experts, pieces], where a piece is `cudaSortPiece` consecutive choices. `rankChoices` stores
  /// how often each piece chose each expert; `scanTallies` turns that into exclusive prefix sums
  /// over the pieces.
  int32_t *tallies;
  int dropped; ///< The expert whose choices get no row, or -1.
};

struct SortEntries {
  KernelEntry<SortArguments> rankChoices, scanTallies, placeChoices;
};

std::unique_ptr<Kernel> createSort(Device &device, const SortShape &shape,
                                   const SortEntries &entries);

} // namespace gptc::cuda
