// The layouts behind `cudaWorkspaceBytes`, shared by the compiler's plan and the CUDA runtime.
#pragma once

#include "support/contract/KernelShapes.h"

#include <cstdint>

namespace gptc {

/// Bytes per query that attention's first backward kernel passes to the second.
inline constexpr int cudaQueryRecordBytes = 16;

/// Whether cuDNN could beat gptc's flash attention. Before Hopper both use the same instructions,
/// so cuDNN gains only if atomic sums are allowed: they save two of the backward pass's seven
/// matmuls.
bool cudnnMayBeFaster(const AttentionShape &shape, int sm);
/// Why cuDNN cannot run this attention on this GPU, or null if no obstacle is known at plan time.
const char *cudnnObstacle(const AttentionShape &shape, int sm);

/// The work of one cuDNN call: several whole sequences, or some key heads of one sequence.
struct CudnnPart {
  int64_t sequences, keyHeads;

  /// Splits the work into the fewest calls, of nearly equal size, such that sequences × key heads
  /// is at most `most` in each. A call always has at least one key head.
  static CudnnPart within(const AttentionShape &shape, int64_t allSequences, int64_t most);
};
/// The size of cuDNN call for which the plan reserves workspace.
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

/// The expert sort counts each expert's choices in chunks of this many choices. Its workspace holds
/// those counts.
inline constexpr int cudaSortPiece = 1024;

} // namespace gptc
