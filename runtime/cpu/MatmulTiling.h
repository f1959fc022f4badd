// How a product is cut into tiles. The rule is fixed, never timed, so that a run can be repeated
// bit for bit. docs/cpu.md has the measurements behind it.
#pragma once

#include "support/KernelShapes.h"

namespace gptc::cpu {

/// A task makes `rows` by `columns` of C, in steps of `depth` along k.
struct MatmulTiling {
  int64_t rows, columns, depth;
};

MatmulTiling chooseTiling(const MatmulShape &shape, int threads);

} // namespace gptc::cpu
