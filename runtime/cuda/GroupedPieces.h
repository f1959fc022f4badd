// The device code of `CudaRowPieces`: where a piece of the weights' gradient lies, and the sum of
// the pieces.
#pragma once

#include "runtime/cuda/GroupedMatmul.h"
#include "runtime/cuda/Groups.h"

namespace gptc::cuda {

/// Pieces are numbered from each expert's first, to the later pieces of all experts.
struct RowPiece {
  /// All lanes of a warp call this.
  GPTC_DEVICE RowPiece(const GroupedMatmulArguments &arguments, int number) {
    const GroupedMatmulShape &shape = arguments.shape;
    const int experts = shape.experts, length = arguments.pieceRows;
    if (number < experts) {
      rows = rowsOfExpert(arguments.counts, number);
      rows.count = rows.count < length ? rows.count : length;
      result = static_cast<float *>(arguments.c) + number * shape.outputs * shape.inputs;
      accumulate = shape.accumulate;
    } else {
      rows = rowsOfTile(arguments.counts, experts, number - experts, length, length);
      exists = rows.count > 0;
      result =
          arguments.laterPieces + (exists ? number - experts : 0) * shape.outputs * shape.inputs;
    }
  }

  GroupRows rows;
  float *result; ///< A dense [outputs, inputs].
  bool accumulate = false;
  bool exists = true; ///< False from the number after the last piece on.
};

template <int Threads>
__global__ void __launch_bounds__(Threads) addLaterPieces(GroupedMatmulArguments arguments) {
  const int64_t size = arguments.shape.outputs * arguments.shape.inputs;
  // Each turn takes the later pieces of one crowded expert.
  for (int number = arguments.shape.experts;;) {
    const RowPiece second(arguments, number);
    if (!second.exists)
      return;
    const int later = (loadScalar(arguments.counts + second.rows.expert) - 1) / arguments.pieceRows;
    float *result = static_cast<float *>(arguments.c) + second.rows.expert * size;
    for (int64_t at = int64_t{blockIdx.x} * Threads + threadIdx.x; at < size;
         at += int64_t{gridDim.x} * Threads) {
      float sum = loadScalar(result + at);
      GPTC_UNROLL_BY(4)
      for (int piece = 0; piece < later; ++piece)
        sum += loadScalar(second.result + piece * size + at);
      storeGlobal(result + at, sum);
    }
    number += later;
  }
}

} // namespace gptc::cuda
