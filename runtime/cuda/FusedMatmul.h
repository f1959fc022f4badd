// The host side of a GEMM with an epilogue. docs/internals/epilogues.md describes its forms.
#pragma once

#include "runtime/cuda/Matmul.h"
#include "runtime/cuda/RowKernel.h"
#include "support/contract/EpilogueShape.h"

#include <vector>

namespace gptc::cuda {

/// What every kernel of a fused form takes, before the epilogue's own parameters.
struct EpilogueArguments {
  int64_t rows;
  int depth;        ///< The GEMM's k.
  int down, across; ///< The tiles in a column and in a row of the result.
  int band;         ///< This many rows of tiles are finished before the next are begun.
  void *product;
  int64_t stride;
  const void *bias; ///< Null if there is none.
  // The parts of `CudaEpilogueWorkspace`.
  int32_t *misguessed;
  float *actuals, *partials, *records;
  int64_t recordFloats;
  bool again; ///< The second run of the tiles, which does nothing unless a guess was wrong.
};

/// A kernel that computes tiles of the product, and runs the epilogue on each.
struct FusedProduct {
  const char *name;
  const void *entry;
  int tileRows, tileColumns, threads, sharedBytes;
  /// If not 0, blocks form clusters of this size, and one block on each SM takes many tiles.
  int cluster;
  /// Makes the kernel's first parameter, which says where A and B are.
  void (*bind)(const MatmulShape &shape, const Call &call, OperandBytes &operands);
};

struct FusedMatmulInfo {
  static constexpr int finishingThreads = 128;

  const char *name;
  EpilogueShape epilogue;
  RowKernelInfo unfused;
  std::vector<RowSum> sums;
  std::vector<EpilogueOperand> operands; ///< The epilogue's inputs after the product, and outputs.
  KernelEntry<AddBiasArguments> addBias;
  /// Without timing, the first of these is preferred to the unfused form, and the rest are not.
  std::vector<FusedProduct> products = {};
  int preferred = 0;
  std::string remark = {}; ///< Why a faster product is missing.
  /// Null if the epilogue needs no such kernel.
  const void *checkGuesses = nullptr, *finishRows = nullptr;
};

std::unique_ptr<Kernel> createFusedMatmul(Device &device, const MatmulShape &shape,
                                          FusedMatmulInfo info);

} // namespace gptc::cuda
