// How a GEMM is split into tiles.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

/// A rectangle of the result C. Tiles at the bottom and right edges may extend past C.
struct MatmulTile {
  int64_t row, column, rows, columns;
};

/// Each task computes a tile of C with `rows` rows and `columns` columns.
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

struct TilingRules {
  int64_t rows, columns;   ///< A tile's sides are multiples of these.
  int parts = 1;           ///< As in `GemmTask`.
  bool fixedWidth = false; ///< The width must not depend on the number of threads.
};

MatmulTiling chooseTiling(const MatmulShape &shape, const TilingRules &rules, int threads);

} // namespace gptc::cpu
