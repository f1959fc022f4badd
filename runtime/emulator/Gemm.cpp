// A register-blocked GEMM using portable vector extensions. It is fast enough for small models, and
// its summation order depends only on the shape.
#include "runtime/emulator/Gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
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
multiplyTile(const Column *panel, int64_t depth, const float *const *columns, Column *tile) {
  Column totals[tileColumns] = {};
  for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < tileColumns; ++j) {
      const float factor = columns[j][i];
      totals[j].low += panel[i].low * factor;
      totals[j].high += panel[i].high * factor;
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < tileColumns; ++j)
    tile[j] = totals[j];
}

float roundToTf32(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? value
                           : std::bit_cast<float>((bits + 0xFFFU + (bits >> 13 & 1)) & ~0x1FFFU);
}

void storeAs(ElementType type, void *matrix, int64_t index, float value) {
  if (type == ElementType::F32)
    static_cast<float *>(matrix)[index] = value;
  else
    static_cast<uint16_t *>(matrix)[index] = toHalf(value, type);
}

float tanhGelu(float x) {
  return x / 2 * (1 + std::tanh(0.79788456F * (x + 0.044715F * x * x * x)));
}

} // namespace

void Gemm::run() const {
  const auto operand = [&](const StridedMatrix &matrix, int64_t row, int64_t column) {
    return tf32 ? roundToTf32(matrix.at(row, column)) : matrix.at(row, column);
  };
  const auto inOrder = [&](int64_t i) { return backwards ? k - 1 - i : i; };
  std::vector<float> columnsOfB(n * k);
  for (int64_t column = 0; column < n; ++column)
    for (int64_t i = 0; i < k; ++i)
      columnsOfB[column * k + i] = operand(b, inOrder(i), column);
  const StridedMatrix biases{bias, c.type, 1, 0};

  std::vector<Column> panel(k);
  for (int64_t firstRow = 0; firstRow < m; firstRow += tileRows) {
    // A ragged tile repeats the last row or column, and its extra results are dropped.
    const auto packed = [&](int row, int64_t i) {
      return operand(a, std::min(firstRow + row, m - 1), inOrder(i));
    };
    for (int64_t i = 0; i < k; ++i)
      panel[i] = {Four{packed(0, i), packed(1, i), packed(2, i), packed(3, i)},
                  Four{packed(4, i), packed(5, i), packed(6, i), packed(7, i)}};

    for (int64_t firstColumn = 0; firstColumn < n; firstColumn += tileColumns) {
      const float *columns[tileColumns];
      for (int j = 0; j < tileColumns; ++j)
        columns[j] = &columnsOfB[std::min(firstColumn + j, n - 1) * k];
      Column tile[tileColumns];
      multiplyTile(panel.data(), k, columns, tile);

      for (int j = 0; j < tileColumns && firstColumn + j < n; ++j) {
        for (int i = 0; i < tileRows && firstRow + i < m; ++i) {
          const int64_t row = firstRow + i, column = firstColumn + j;
          const float value = alpha * tile[j][i] + (bias ? biases.at(row, 0) : 0) +
                              (beta == 0 ? 0 : beta * c.at(row, column));
          if (beforeGelu)
            storeAs(c.type, beforeGelu, row + column * strideBeforeGelu, value);
          storeAs(c.type, d, row + column * strideD, gelu ? tanhGelu(value) : value);
        }
      }
    }
  }
}

} // namespace gptc::emulator
