// Picks the tiles with which the last thread finishes soonest.
#include "runtime/cpu/MatmulTiling.h"

#include <algorithm>
#include <limits>

namespace gptc::cpu {
namespace {

/// Multiply-adds that take a few microseconds: less is not worth a thread.
constexpr int64_t leastWorkPerThread = 1 << 18;

/// Tiles this large get oneDNN's packing kernel, and still bound the buffers it allocates.
constexpr int64_t largestSide = 2048;

/// With A transposed, each step along k touches another page of both operands. This many steps
/// stay in cache.
constexpr int64_t transposedDepth = 192;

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
  MatmulTiling best{0, 0, shape.transposeA ? transposedDepth : shape.k};
  const int64_t fewestDown = ceilDiv(shape.m, largestSide);
  const int64_t fewestAcross = ceilDiv(shape.n, largestSide);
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
