// Workspace sizes of the CUDA kernels. They depend on shapes alone, so the plan needs no GPU.
#include "support/CudaWorkspace.h"

#include <algorithm>

namespace gptc {

constexpr int64_t floatBytes = sizeof(float);

CudaScatterWorkspace::CudaScatterWorkspace(const ScatterShape &shape, int64_t rows)
    : pieces(ceilDiv(rows, cudaScatterPiece)),
      spareKeysOffset(roundUp(rows * int64_t{sizeof(uint64_t)}, bufferAlignment)),
      carriesOffset(2 * spareKeysOffset),
      bytes(carriesOffset + pieces * shape.columns * floatBytes) {}

int64_t cudaWorkspaceBytes(const MatmulShape &shape) {
  // The cap is NVIDIA's recommendation for recent GPUs. Below it, a small product gets room for a
  // copy of C for each slice that a split of k could use, and a little for counters.
  constexpr int64_t cap = 32 << 20, counters = 64 << 10;
  const int64_t slices = std::min<int64_t>(shape.k / 128, 64);
  const int64_t partials = slices * shape.m * shape.n * floatBytes;
  return std::min(cap, roundUp(counters + partials, bufferAlignment));
}

int64_t cudaWorkspaceBytes(const AttentionShape &shape, int64_t rows) {
  // The backward pass keeps the dot product of O and dO for each query.
  return shape.backward ? rows * shape.heads * floatBytes : 0;
}

int64_t cudaWorkspaceBytes(const ScatterShape &shape, int64_t rows) {
  return CudaScatterWorkspace(shape, rows).bytes;
}

} // namespace gptc
