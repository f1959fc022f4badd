// How a product is cut into tiles.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

/// Those at C's far edges may reach past them.
struct MatmulTile {
  int64_t row, column, rows, columns;
};

/// A task makes `rows` by `columns` of C.
struct MatmulTiling {
  int64_t rows, columns;

  int64_t count(const MatmulShape &shape) const {
    return ceilDiv(shape.m, rows) * ceilDiv(shape.n, columns);
  }
  MatmulTile tile(const MatmulShape &shape, int64_t index) const {
    const int64_t across = ceilDiv(shape.n, columns);
    return {index / across * rows, index % across * columns, rows, columns};
  }
};

MatmulTiling chooseTiling(const MatmulShape &shape, int threads);

} // namespace gptc::cpu
