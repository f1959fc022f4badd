// Picks the tiles with which the last thread finishes soonest.
#include "runtime/cpu/MatmulTiling.h"

#include "support/contract/CpuWorkspace.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unistd.h>

namespace gptc::cpu {
namespace {

/// Multiply-adds that take a few microseconds: less is not worth a thread.
constexpr int64_t minWorkPerThread = 1 << 18;

/// Taller tiles would save under 1% on packing B, and leave fewer tiles to share among threads.
constexpr int64_t maxRows = 4096;

constexpr int64_t shallowSteps = 64;

/// A packed block of B gets half of the L2 cache.
int64_t maxColumns(int64_t depth, int64_t multiple, int parts) {
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  const int64_t floats = (reported > 0 ? reported : 512 << 10) / int64_t{sizeof(float)} / 2;
  const int64_t columns = std::min(floats / depth, gemmColumns) / parts;
  return std::max(columns / multiple * multiple, roundUp(gemmGranule / parts, multiple));
}

/// Estimates a tile's cost per step along k, in multiply-adds. Fetching A is weighted more than
/// fetching B, which favours splitting by rows, as the neighbouring kernels split their work.
int64_t tileCost(int64_t rows, int64_t columns) {
  return rows * columns + 32 * rows + 16 * columns;
}

} // namespace

MatmulTiling chooseTiling(const MatmulShape &shape, const TilingRules &rules, int threads) {
  const int64_t workers = std::min<int64_t>(
      threads, ceilDiv(shape.m * shape.n * rules.parts * shape.k, minWorkPerThread));
  // Tiles side by side share no cache line of C.
  const int64_t multiple = std::lcm(rules.columns, lineFloats);
  // A shallow product, such as an adapter's, is bound by its result's memory. Threads then stream
  // through rows of their own, where tiles side by side would prefetch each other's lines.
  const bool shallow = gemmSteps(shape) <= shallowSteps;
  const int64_t minDown =
      std::max(ceilDiv(shape.m, stagesWholeTile(shape) ? gemmStagedRows : maxRows),
               shallow && shape.m >= workers * gemmGranule ? workers : 1);
  const int64_t minAcross =
      ceilDiv(shape.n, maxColumns(shallow ? shallowSteps : gemmDepth, multiple, rules.parts));
  const int64_t endAcross = minAcross + (rules.fixedWidth ? 1 : workers);
  MatmulTiling best{};
  int64_t bestCost = std::numeric_limits<int64_t>::max();
  for (int64_t down = minDown; down < minDown + workers; ++down) {
    for (int64_t across = minAcross; across < endAcross; ++across) {
      const int64_t rows = roundUp(ceilDiv(shape.m, down), rules.rows);
      const int64_t columns = roundUp(ceilDiv(shape.n, across), multiple);
      const int64_t tiles = ceilDiv(shape.m, rows) * ceilDiv(shape.n, columns);
      const int64_t cost = ceilDiv(tiles, workers) * tileCost(rows, columns * rules.parts);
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
