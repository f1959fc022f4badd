// Workspace sizes of the CUDA kernels. They depend on shapes alone, so the plan needs no GPU.
#include "support/CudaWorkspace.h"

#include "support/ExpertShapes.h"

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

/// A plan must not need cuDNN, so this bounds what version 9.19 asks for on sm_90. The runtime
/// gives it fewer sequences at a time until it fits.
static int64_t cudnnWorkspaceCap(const AttentionShape &shape, int64_t rows) {
  constexpr int64_t mebibyte = 1 << 20;
  if (!shape.backward)
    return mebibyte;
  // An fp32 dQ, a 16-bit dK and dV for each query head, and a sum for each query.
  const int64_t linear = shape.sequence * shape.heads * (2 * shape.headSize + 1) * floatBytes;
  // Its deterministic algorithm also keeps the scores' 16-bit gradient.
  const int64_t side = roundUp(shape.sequence, 128), square = shape.heads * side * side * 2;
  const int64_t ofSequence = linear + (square <= 2048 * mebibyte ? square : 0);
  const int64_t sequences =
      std::clamp<int64_t>(512 * mebibyte / ofSequence, 1, rows / shape.sequence);
  return mebibyte + sequences * ofSequence;
}

int64_t cudaWorkspaceBytes(const AttentionShape &shape, int64_t rows) {
  const int64_t own = shape.backward ? rows * shape.heads * cudaQueryRecordBytes : 0;
  return shape.cudnn ? std::max(own, cudnnWorkspaceCap(shape, rows)) : own;
}

int64_t cudaWorkspaceBytes(const ScatterShape &shape, int64_t rows) {
  return CudaScatterWorkspace(shape, rows).bytes;
}

int64_t cudaWorkspaceBytes(const SortShape &shape, int64_t rows) {
  return shape.experts * ceilDiv(rows, cudaSortPiece) * int64_t{sizeof(int32_t)};
}

} // namespace gptc
