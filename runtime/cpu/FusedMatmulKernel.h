// Launches a GEMM with an epilogue; see `EpilogueShape`.
#pragma once

#include "runtime/cpu/MatmulKernel.h"
#include "support/contract/EpilogueShape.h"

namespace gptc::cpu {

/// The elements that one call of an epilogue takes, and the launch's `CpuEpilogueWorkspace`.
struct EpiloguePart {
  const void *product;
  int64_t stride, rows;
  int64_t across; ///< The tiles in a row.
  int32_t *misguessed;
  float *actuals, *partials, *records;
  int64_t recordFloats;
  bool again = false; ///< A guess was wrong, and `actuals` has the true values.
  int64_t firstRow = 0, endRow = 0;
  int64_t tile = 0, firstColumn = 0, endColumn = 0;
};

/// A generated kernel behind a uniform signature, for each team. The call has only its operands,
/// without the product.
struct EpilogueFunctions {
  using Function = void (*)(const EpiloguePart &part, const Call &call);

  EpilogueShape shape;
  Function onTile;
  Function checkGuesses, finishRows; ///< Null if the shape does not need them.
  int outputs;                       ///< As in `RowFunction`.
};

std::unique_ptr<Kernel> makeFusedMatmul(Device &device, const MatmulShape &shape, const Gemm &gemm,
                                        const EpilogueFunctions &epilogue,
                                        std::span<const RowSum> sums);

} // namespace gptc::cpu
