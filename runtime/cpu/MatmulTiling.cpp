// Picks the tiles with which the last thread finishes soonest.
#include "runtime/cpu/MatmulTiling.h"

#include <algorithm>
#include <limits>

namespace gptc::cpu {
namespace {

/// Multiply-adds that take a few microseconds: less is not worth a thread.
constexpr int64_t leastWorkPerThread = 1 << 18;

/// Large tiles let oneDNN use its packing kernel. With A transposed, though, each step along k
/// touches another page of both operands, and shallow tiles that stay in cache do better.
MatmulTiling largestTiling(const MatmulShape &shape) {
  return shape.transposeA ? MatmulTiling{512, 1024, 128} : MatmulTiling{2048, 2048, shape.k};
}

/// For each step along k, in multiply-adds. Fetching A weighs more than fetching B, which favours
/// cuts between rows: that is how the neighbouring kernels share their work.
int64_t tileCost(int64_t rows, int64_t columns) {
  return rows * columns + 32 * rows + 16 * columns;
}

} // namespace

MatmulTiling chooseTiling(const MatmulShape &shape, int threads) {
  // oneDNN's rounding depends on the tile. A lone thread loses nothing by taking the tiles of two,
  // and so can reproduce their results.
  const int64_t workers = std::min<int64_t>(
      std::max(threads, 2), ceilDiv(shape.m * shape.n * shape.k, leastWorkPerThread));
  MatmulTiling best = largestTiling(shape);
  const int64_t fewestDown = ceilDiv(shape.m, best.rows);
  const int64_t fewestAcross = ceilDiv(shape.n, best.columns);
  int64_t bestCost = std::numeric_limits<int64_t>::max();
  for (int64_t down = fewestDown; down < fewestDown + workers; ++down) {
    for (int64_t across = fewestAcross; across < fewestAcross + workers; ++across) {
      // Whole register blocks, and whole cache lines of C.
      const int64_t rows = roundUp(ceilDiv(shape.m, down), 8);
      const int64_t columns = roundUp(ceilDiv(shape.n, across), 16);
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
