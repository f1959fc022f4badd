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

/// Each expert's rows, after the first `omitted`, are cut into tiles of `side` rows, of which the
/// last may be short. Returns the rows of tile number `tile`, counted over all experts, or an empty
/// range if there is no such tile.
GPTC_DEVICE GroupRows rowsOfTile(const int32_t *counts, int experts, int tile, int side,
                                 int omitted = 0) {
  const Share share(experts, laneOfWarp(), warpThreads);
  const auto tilesIn = [&](int count) {
    return count > omitted ? (count - omitted + side - 1) / side : 0;
  };
  int rows = 0, tiles = 0;
  for (int expert = share.first; expert < share.end; ++expert) {
    const int count = loadScalar(counts + expert);
    rows += count;
    tiles += tilesIn(count);
  }

  int first = scanWarp(rows).before, ahead = tile - scanWarp(tiles).before;
  GroupRows found{};
  for (int expert = share.first; expert < share.end && ahead >= 0; ++expert) {
    const int count = loadScalar(counts + expert);
    if (ahead < tilesIn(count)) {
      const int skipped = omitted + ahead * side;
      found = {expert, first + skipped, count - skipped < side ? count - skipped : side};
    }
    first += count;
    ahead -= tilesIn(count);
  }
  // At most one lane found the tile and the rest hold zeros, so a warp sum broadcasts its result.
  return {scanWarp(found.expert).total, scanWarp(found.first).total, scanWarp(found.count).total};
}

} // namespace gptc::cuda
