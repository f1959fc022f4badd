// The layouts behind `cudaWorkspaceBytes`, shared by the compiler's plan and the CUDA runtime.
#pragma once

#include "support/contract/KernelShapes.h"

#include <cstdint>

namespace gptc {

/// What attention's first backward kernel leaves for its second, for each query.
inline constexpr int cudaQueryRecordBytes = 16;

/// Before Hopper, cuDNN has only the instructions that the flash tiles have, and gains only where
/// atomic sums save it two of the backward pass's seven products.
bool cudnnMayBeFaster(const AttentionShape &shape, int sm);
/// Why cuDNN cannot take this attention on this GPU, as far as a plan can know; null if it may.
const char *cudnnObstacle(const AttentionShape &shape, int sm);

/// What one call of cuDNN takes: whole sequences, or some of one sequence's key heads.
struct CudnnPart {
  int64_t sequences, keyHeads;

  /// The fewest calls, of nearly equal sizes, with at most `most` key heads over all sequences of
  /// each; but one at least.
  static CudnnPart within(const AttentionShape &shape, int64_t allSequences, int64_t most);
};
/// The part for which the plan leaves room.
CudnnPart cudnnPartFor(const AttentionShape &shape, int64_t rows);

/// A scatter sorts its rows by id, then adds them in pieces of this many, so that a frequent id is
/// spread over many blocks.
inline constexpr int cudaScatterPiece = 32;

/// A scatter's workspace: two arrays of sort keys, then one row of floats for each piece.
struct CudaScatterWorkspace {
  CudaScatterWorkspace(const ScatterShape &shape, int64_t rows);

  int64_t pieces;
  int64_t spareKeysOffset, carriesOffset, bytes;
};

/// A sort counts each expert's choices in pieces of this many. Its workspace holds those counts.
inline constexpr int cudaSortPiece = 1024;

} // namespace gptc
