// The only source that calls oneDNN.
#include "runtime/cpu/MatmulTile.h"

#include "runtime/cpu/AddRow.h"
#include "runtime/cpu/OpenMP.h"
#include "support/Error.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>

namespace gptc::cpu {
namespace {

void applyBias(const MatmulShape &shape, const float *bias, float *c, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, c += shape.strideC) {
    if (shape.accumulate)
      addRow(c, bias, columns);
    else
      std::copy_n(bias, columns, c);
  }
}

const float *element(const float *matrix, bool transposed, int64_t stride, int64_t row,
                     int64_t column) {
  return matrix + (transposed ? column * stride + row : row * stride + column);
}

} // namespace

void TileMultiplier::multiply(const MatmulShape &shape, const MatmulOperands &operands,
                              MatmulTile tile) {
  // Or oneDNN would start a team of its own when the tile runs outside a parallel region.
  omp_set_num_threads(1);

  const int64_t rows = std::min(tile.rows, shape.m - tile.row);
  const int64_t columns = std::min(tile.columns, shape.n - tile.column);
  float *c = operands.c + tile.row * shape.strideC + tile.column;
  if (shape.bias)
    applyBias(shape, operands.bias + tile.column, c, rows, columns);
  else if (shape.k == 0 && !shape.accumulate)
    for (int64_t row = 0; row < rows; ++row)
      std::fill_n(c + row * shape.strideC, columns, 0.0F);

  for (int64_t step = 0; step < shape.k; step += tile.depth) {
    const float *a = element(operands.a, shape.transposeA, shape.strideA, tile.row, step);
    const float *b = element(operands.b, shape.transposeB, shape.strideB, step, tile.column);
    const bool keep = shape.accumulate || shape.bias || step > 0;
    const dnnl_status_t status =
        dnnl_sgemm(shape.transposeA ? 'T' : 'N', shape.transposeB ? 'T' : 'N', rows, columns,
                   std::min(tile.depth, shape.k - step), 1, a, shape.strideA, b, shape.strideB,
                   keep ? 1 : 0, c, shape.strideC);
    if (status != dnnl_success) {
      failure = status;
      return;
    }
  }
}

void TileMultiplier::check(const MatmulShape &shape) const {
  if (const auto status = static_cast<dnnl_status_t>(failure.load()); status != dnnl_success)
    throw RunError("oneDNN failed to multiply " + std::to_string(shape.m) + " by " +
                   std::to_string(shape.k) + " by " + std::to_string(shape.n) + ": " +
                   dnnl_status2str(status));
}

std::string TileMultiplier::describe() {
  const dnnl_version_t &version = *dnnl_version();
  std::string words = "oneDNN " + std::to_string(version.major) + "." +
                      std::to_string(version.minor) + "." + std::to_string(version.patch) +
                      " sgemm";
#ifndef __x86_64__
  words += " (slow on this architecture unless oneDNN was built with a vendor BLAS)";
#endif
  return words;
}

} // namespace gptc::cpu
