// How flash attention's kernels cut their work, for each head size and amount of shared memory.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

enum class FlashPass { Forward, QueryGradient, KeyValueGradient };

/// The shared memory of a block on sm_86, sm_89 and sm_120, and the least on sm_80, sm_90 and
/// sm_100.
inline constexpr int tightSharedBytes = 99 << 10, roomySharedBytes = 163 << 10;

struct FlashTiling {
  FlashPass pass;
  int depth;       ///< The head size, padded with zeros to whole instructions.
  int warps;       ///< Each owns its rows alone, so no warp waits for another's sums.
  int warpRows;    ///< With 32, a load from shared memory feeds twice the products that 16 would.
  int visitedRows; ///< The other side's rows that are worked on at a time.
  bool ownInRegisters; ///< Otherwise the own rows are loaded again for each visited tile.
  int parts;           ///< Blocks that share a tile, each for some columns of the result.

  /// An odd number of 16-byte words, so that any eight rows lie in different banks.
  constexpr int stride() const { return depth + 8; }
  constexpr int ownRows() const { return warps * warpRows; }
  /// Forward: Q, and one K and V. Backward: two own tensors, and two stages of the other two.
  constexpr int sharedBytes() const {
    return (pass == FlashPass::Forward ? 1 : 2) * (ownRows() + 2 * visitedRows) * stride() * 2;
  }
  constexpr bool operator==(const FlashTiling &) const = default;
};

/// Starts from the most that 255 registers hold, and shrinks until the shared memory fits.
constexpr FlashTiling flashTiling(FlashPass pass, int headSize, bool dropout, int sharedLimit) {
  const auto depth = static_cast<int>(roundUp(headSize, 16));
  const bool keys = pass == FlashPass::KeyValueGradient;
  FlashTiling tiling{};
  if (pass == FlashPass::Forward)
    tiling = depth <= 96 ? FlashTiling{pass, depth, 4, 32, 64, depth <= 64, 1}
                         : FlashTiling{pass, depth, 8, 16, 64, depth <= 128, 1};
  else if (depth <= 64 && keys && dropout) // Drawing the masks takes the last few registers.
    tiling = {pass, depth, 4, 16, 64, true, 1};
  else if (depth <= 64)
    tiling = {pass, depth, 4, 32, 32, !keys, 1};
  else if (depth <= 128)
    tiling = {pass, depth, 8, 16, keys ? 32 : 64, !keys && depth <= 96, 1};
  else
    tiling = {pass, depth, 8, 16, 32, false, keys ? 2 : 1};

  while (tiling.sharedBytes() > sharedLimit) {
    if (tiling.visitedRows > 32 || tiling.warps == 4)
      tiling.visitedRows /= 2;
    else
      tiling.warps /= 2;
  }
  return tiling;
}

} // namespace gptc::cuda
