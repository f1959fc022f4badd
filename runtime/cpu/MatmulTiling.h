// How a product is cut into tiles. The rule is fixed, never timed, so that a run can be repeated
// bit for bit. docs/cpu.md has the measurements behind it.
#pragma once

#include "support/KernelShapes.h"

namespace gptc::cpu {

/// Those at C's far edges may reach past them.
struct MatmulTile {
  int64_t row, column, rows, columns, depth;
};

/// A task makes `rows` by `columns` of C, in steps of `depth` along k.
struct MatmulTiling {
  int64_t rows, columns, depth;

  int64_t count(const MatmulShape &shape) const {
    return ceilDiv(shape.m, rows) * ceilDiv(shape.n, columns);
  }
  MatmulTile tile(const MatmulShape &shape, int64_t index) const {
    const int64_t across = ceilDiv(shape.n, columns);
    return {index / across * rows, index % across * columns, rows, columns, depth};
  }
};

MatmulTiling chooseTiling(const MatmulShape &shape, int threads);

} // namespace gptc::cpu
