// Finds a block's expert and rows from the per-expert row counts, which the host never sees. Each
// warp computes the result independently, so no shared memory or barrier is needed, but all lanes
// must take part.
#pragma once

#include "runtime/cuda/Scan.h"

namespace gptc::cuda {

/// A contiguous range of rows that belong to one expert.
struct GroupRows {
  int expert, first, count;
};

GPTC_DEVICE GroupRows rowsOfExpert(const int32_t *counts, int expert) {
  int before = 0;
  for (int other = laneOfWarp(); other < expert; other += warpThreads)
    before += loadScalar(counts + other);
  return {expert, scanWarp(before).total, loadScalar(counts + expert)};
}

/// Each expert's rows are cut into tiles of `Side` rows, of which the last may be short. Returns
/// the rows of tile number `tile`, counted over all experts, or an empty range if there is no such
/// tile.
template <int Side>
GPTC_DEVICE GroupRows rowsOfTile(const int32_t *counts, int experts, int tile) {
  const Share share(experts, laneOfWarp(), warpThreads);
  int rows = 0, tiles = 0;
  for (int expert = share.first; expert < share.end; ++expert) {
    const int count = loadScalar(counts + expert);
    rows += count;
    tiles += (count + Side - 1) / Side;
  }

  int first = scanWarp(rows).before, skipped = (tile - scanWarp(tiles).before) * Side;
  GroupRows found{};
  for (int expert = share.first; expert < share.end && skipped >= 0; ++expert) {
    const int count = loadScalar(counts + expert);
    if (skipped < count)
      found = {expert, first + skipped, count - skipped < Side ? count - skipped : Side};
    first += count;
    skipped -= (count + Side - 1) / Side * Side;
  }
  // At most one lane found the tile and the rest hold zeros, so a warp sum broadcasts its result.
  return {scanWarp(found.expert).total, scanWarp(found.first).total, scanWarp(found.count).total};
}

} // namespace gptc::cuda
