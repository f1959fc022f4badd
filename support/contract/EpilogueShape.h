// What the compiler and the runtime must agree on for a GEMM with an epilogue.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc {

/// A generated kernel that may run on each tile of a GEMM's result, the product, as it is made.
/// Inputs: the GEMM's, then the kernel's other inputs. Outputs: the product, then the kernel's.
struct EpilogueShape {
  int64_t columns;
  /// A row of the product is this many ranges of `columns`, such as SwiGLU's gate and up.
  int32_t parts;
  int32_t reductions; ///< Along the row.
  bool keepsProduct;  ///< Otherwise the product's buffer is scratch, and may also be an output.
  bool finishesRows;  ///< It stores or sums values that a row has only one of.
  bool guesses;       ///< It has an `exec.expect`.
  /// It only stores the product's tanh GELU, densely, which cuBLASLt can do too.
  bool isTanhGelu = false;

  GPTC_FIELDS(columns, parts, reductions, keepsProduct, finishesRows, guesses, isTanhGelu)
};

/// The whole buffer of one of an epilogue's operands.
struct EpilogueOperand {
  int64_t elements;
  ElementType type;
};

/// Where the fused forms keep their own values, in bytes. It starts with a flag.
template <int NarrowestTile, int RowsPerRecord>
struct EpilogueWorkspace {
  static constexpr int narrowestTile = NarrowestTile, rowsPerRecord = RowsPerRecord;

  constexpr EpilogueWorkspace(const EpilogueShape &shape, int64_t rows, int64_t recordFloats)
      : partials(actuals + floats(shape.guesses ? rows : 0)),
        records(partials + floats(shape.reductions * rows *
                                  ceilDiv(shape.columns * shape.parts, narrowestTile))),
        bytes(records + floats(ceilDiv(rows, rowsPerRecord) * recordFloats)) {}

  static constexpr int64_t floats(int64_t count) {
    return roundUp(count * elementBytes(ElementType::F32), bufferAlignment);
  }

  int64_t actuals = bufferAlignment; ///< [rows]: the true value of what was guessed.
  int64_t partials;                  ///< For each reduction, row and tile.
  int64_t records;                   ///< Of sums over rows; see `RowSum`.
  int64_t bytes;
};

using CudaEpilogueWorkspace = EpilogueWorkspace<128, 32>;
/// The threads' scratch memory follows it.
using CpuEpilogueWorkspace = EpilogueWorkspace<96, 96>;

int64_t cpuWorkspaceBytes(const MatmulShape &shape, const EpilogueShape &epilogue,
                          int64_t recordFloats, int threads);

} // namespace gptc
