// Tile sizes of the CPU kernels, from which the compiler plans their workspaces. They do not depend
// on the vector width, so a plan holds on any machine.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

inline constexpr int lineFloats = 16; ///< Floats in a cache line.

/// A matmul packs B in blocks of at most `gemmDepth` × `gemmColumns`, split into panels of up
/// to `gemmPanel` columns.
inline constexpr int64_t gemmDepth = 256, gemmColumns = 576, gemmPanel = 48;
/// A matmul copies A in strips of up to `productStripRows` rows or, if A is transposed, packs it in
/// slabs of `productSlab` rows.
inline constexpr int productStripRows = 8, productStripStride = gemmDepth + lineFloats,
                     productSlab = 64;

constexpr int64_t packedDepth(const MatmulShape &shape) {
  return shape.k < gemmDepth ? roundUp(shape.k, lineFloats) : gemmDepth;
}
constexpr int64_t packedAFloats(const MatmulShape &shape) {
  return shape.transposeA ? productSlab * packedDepth(shape)
                          : int64_t{productStripRows} * productStripStride;
}
/// One thread's share of a matmul's workspace: the packed A, then the packed B.
constexpr int64_t gemmScratchFloats(const MatmulShape &shape) {
  const int64_t columns = shape.n < gemmColumns ? roundUp(shape.n, gemmPanel) : gemmColumns;
  return packedAFloats(shape) + packedDepth(shape) * columns;
}

/// Attention keeps one block of queries and one block of keys in cache, and works on one panel of
/// those queries at a time.
inline constexpr int queryPanel = 32;
inline constexpr int queryBlock = 256;
inline constexpr int keyBlock = 64;

/// Rows past the end of a tile that a register block may read and write.
inline constexpr int slackRows = 8;

/// The floats in a row of a tile that holds one head.
constexpr int64_t paddedHeadSize(int64_t headSize) { return roundUp(headSize, 32); }

/// One thread's share of attention's workspace.
constexpr int64_t attentionScratchBytes(int64_t headSize, bool backward) {
  const int64_t padded = paddedHeadSize(headSize);
  const int64_t queryTile = (queryPanel + slackRows) * padded;
  const int64_t transposedTile = (padded + slackRows) * queryPanel;
  const int64_t keyTile = (keyBlock + slackRows) * padded;
  const int64_t scoreTile = (keyBlock + slackRows) * queryPanel;
  const int64_t dropoutTiles = scoreTile + (queryPanel + slackRows) * keyBlock;
  const int64_t panels = queryBlock / queryPanel;
  const int64_t forwardFloats =
      panels * (2 * transposedTile + 2 * queryPanel) + 2 * keyTile + queryTile + scoreTile;
  const int64_t backwardFloats =
      panels * (2 * queryTile + 3 * transposedTile + 2 * queryPanel) + 4 * keyTile + 2 * scoreTile;
  const int64_t floats = (backward ? backwardFloats : forwardFloats) + dropoutTiles;
  constexpr int64_t rowsAheadBytes = 128;
  return roundUp(floats * 4 + rowsAheadBytes, bufferAlignment);
}

} // namespace gptc::cpu
