// A register-blocked product in portable vectors: quick enough for small models, and with an order
// of additions that depends only on the shape.
#include "runtime/emulator/Gemm.h"

#include <algorithm>
#include <vector>

namespace gptc::emulator {
namespace {

using Four = float __attribute__((vector_size(16)));

constexpr int tileRows = 8, tileColumns = 4;

/// One column of a tile.
struct Column {
  Four low, high;

  float operator[](int row) const { return row < 4 ? low[row] : high[row - 4]; }
};

/// Multiplies a packed panel of A by four columns of B. The operands' extents were checked when the
/// product was queued, so sanitizers would only slow this down.
__attribute__((no_sanitize("address", "undefined"), noinline)) void
multiplyTile(const Column *panel, int64_t depth, const float *const *columns, int64_t stride,
             Column *tile) {
  Column totals[tileColumns] = {};
  for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < tileColumns; ++j) {
      const float factor = columns[j][i * stride];
      totals[j].low += panel[i].low * factor;
      totals[j].high += panel[i].high * factor;
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < tileColumns; ++j)
    tile[j] = totals[j];
}

} // namespace

void Gemm::run() const {
  std::vector<Column> panel(k);
  for (int64_t firstRow = 0; firstRow < m; firstRow += tileRows) {
    // A ragged tile repeats the last row or column, and its extra results are dropped.
    const auto packed = [&](int row, int64_t i) {
      return a.at(std::min(firstRow + row, m - 1), i);
    };
    for (int64_t i = 0; i < k; ++i)
      panel[i] = {Four{packed(0, i), packed(1, i), packed(2, i), packed(3, i)},
                  Four{packed(4, i), packed(5, i), packed(6, i), packed(7, i)}};

    for (int64_t firstColumn = 0; firstColumn < n; firstColumn += tileColumns) {
      const float *columns[tileColumns];
      for (int j = 0; j < tileColumns; ++j)
        columns[j] = b.data + std::min(firstColumn + j, n - 1) * b.columnStride;
      Column tile[tileColumns];
      multiplyTile(panel.data(), k, columns, b.rowStride, tile);

      for (int j = 0; j < tileColumns && firstColumn + j < n; ++j) {
        for (int i = 0; i < tileRows && firstRow + i < m; ++i) {
          const int64_t row = firstRow + i, column = firstColumn + j;
          d[row + column * strideD] = alpha * tile[j][i] + (bias ? bias[row] : 0) +
                                      (beta == 0 ? 0 : beta * c.at(row, column));
        }
      }
    }
  }
}

} // namespace gptc::emulator
