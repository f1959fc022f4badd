// The layouts behind `cudaWorkspaceBytes`, shared by the compiler's plan and the CUDA runtime.
#pragma once

#include "support/KernelShapes.h"

#include <cstdint>

namespace gptc {

/// What attention's first backward kernel leaves for its second, for each query.
inline constexpr int cudaQueryRecordBytes = 16;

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
