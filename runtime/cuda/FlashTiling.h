// The tile sizes of the flash attention kernels, by head size and available shared memory.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

enum class FlashPass { Forward, QueryGradient, KeyValueGradient };

/// Shared memory per block. `tightSharedBytes` is the limit on sm_86, sm_89 and sm_120;
/// `roomySharedBytes` is the lowest limit among sm_80, sm_90 and sm_100.
inline constexpr int tightSharedBytes = 99 << 10, roomySharedBytes = 163 << 10;

struct FlashTiling {
  FlashPass pass;
  int depth;      ///< The head size, zero-padded to a multiple of 16, the k of one MMA instruction.
  int valueDepth; ///< Likewise, of the values.
  int warps;      ///< Warps per block. Each owns distinct rows, so no reduction crosses warps.
  /// Rows per warp, 16 or 32. With 32, each B fragment load feeds twice as many MMAs.
  int warpRows;
  int visitedRows; ///< The keys (or, for dK and dV, the queries) processed per loop iteration.
  /// Whether the owned rows' fragments stay in registers. Otherwise they are reloaded from shared
  /// memory for each visited tile.
  bool ownInRegisters;
  int parts; ///< The number of blocks that share a tile by splitting the result's columns.

  /// The row stride in shared memory, in elements. It is an odd number of 16-byte words, so any
  /// eight consecutive rows start in different banks.
  static constexpr int strideFor(int depth) { return depth + 8; }
  constexpr int ownRows() const { return warps * warpRows; }
  /// The forward pass holds one tile each of Q, K and V. A backward pass holds its two owned tiles,
  /// and double-buffers the two tensors that it visits.
  constexpr int sharedBytes() const {
    const int both = strideFor(depth) + strideFor(valueDepth);
    return 2 * (pass == FlashPass::Forward ? ownRows() * strideFor(depth) + visitedRows * both
                                           : (ownRows() + 2 * visitedRows) * both);
  }
  constexpr bool operator==(const FlashTiling &) const = default;
};

/// Starts from the largest tiling that fits in 255 registers per thread, and shrinks it until its
/// shared memory fits in `sharedLimit`. With `crowded`, the mask or a cap takes some of the
/// registers.
constexpr FlashTiling flashTiling(FlashPass pass, int headSize, int valueSize, bool dropout,
                                  bool crowded, int sharedLimit) {
  const auto depth = static_cast<int>(roundUp(headSize, 16));
  const auto valueDepth = static_cast<int>(roundUp(valueSize, 16));
  const bool keys = pass == FlashPass::KeyValueGradient;
  FlashTiling tiling{};
  if (pass == FlashPass::Forward)
    tiling = depth <= (crowded ? 64 : 96)
                 ? FlashTiling{pass, depth, valueDepth, 4, 32, 64, depth <= 64, 1}
                 : FlashTiling{pass, depth, valueDepth, 8, 16, 64, depth <= 128, 1};
  else if (depth <= 64 && keys && (dropout || crowded)) // Both need extra registers.
    tiling = {pass, depth, valueDepth, 4, 16, 64, true, 1};
  else if (depth <= 64)
    tiling = {pass, depth, valueDepth, 4, 32, 32, !keys && !crowded, 1};
  else if (depth <= 128)
    tiling = {pass, depth, valueDepth, 8, 16, keys ? 32 : 64, !keys && depth <= 96, 1};
  else
    tiling = {pass, depth, valueDepth, 8, 16, 32, false, keys ? 2 : 1};

  while (tiling.sharedBytes() > sharedLimit) {
    if (tiling.visitedRows > 32 || tiling.warps == 4)
      tiling.visitedRows /= 2;
    else
      tiling.warps /= 2;
  }
  return tiling;
}

} // namespace gptc::cuda
