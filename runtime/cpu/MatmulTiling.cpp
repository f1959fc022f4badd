// Picks the tiles with which the last thread finishes soonest.
#include "runtime/cpu/MatmulTiling.h"

#include "support/contract/CpuWorkspace.h"

#include <algorithm>
#include <limits>
#include <unistd.h>

namespace gptc::cpu {
namespace {

/// Multiply-adds that take a few microseconds: less is not worth a thread.
constexpr int64_t minWorkPerThread = 1 << 18;

/// Taller tiles would save under 1% on packing B, and leave fewer tiles to share among threads.
constexpr int64_t maxRows = 4096;

/// A packed block of B gets a little over half of the L2 cache.
int64_t maxColumns() {
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  const int64_t floats = (reported > 0 ? reported : 512 << 10) / int64_t{sizeof(float)} * 9 / 16;
  return std::clamp(floats / gemmDepth / gemmPanel * gemmPanel, 2 * gemmPanel, gemmColumns);
}

/// Estimates a tile's cost per step along k, in multiply-adds. Fetching A is weighted more than
/// fetching B, which favours splitting by rows, as the neighbouring kernels split their work.
int64_t tileCost(int64_t rows, int64_t columns) {
  return rows * columns + 32 * rows + 16 * columns;
}

} // namespace

MatmulTiling chooseTiling(const MatmulShape &shape, int threads) {
  const int64_t workers =
      std::min<int64_t>(threads, ceilDiv(shape.m * shape.n * shape.k, minWorkPerThread));
  MatmulTiling best{};
  const int64_t minDown = ceilDiv(shape.m, maxRows);
  const int64_t minAcross = ceilDiv(shape.n, maxColumns());
  int64_t bestCost = std::numeric_limits<int64_t>::max();
  for (int64_t down = minDown; down < minDown + workers; ++down) {
    for (int64_t across = minAcross; across < minAcross + workers; ++across) {
      // Round up to whole register blocks, and to whole cache lines of C.
      const int64_t rows = roundUp(ceilDiv(shape.m, down), productStripRows);
      const int64_t columns = roundUp(ceilDiv(shape.n, across), lineFloats);
      const int64_t tiles = ceilDiv(shape.m, rows) * ceilDiv(shape.n, columns);
      const int64_t cost = ceilDiv(tiles, workers) * tileCost(rows, columns);
      if (cost < bestCost) {
        bestCost = cost;
        best.rows = rows;
        best.columns = columns;
      }
    }
  }
  return best;
}

} // namespace gptc::cpu
