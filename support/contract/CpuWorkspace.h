// Tile sizes of the CPU kernels, from which the compiler plans their workspaces. They do not depend
// on the vector width, so a plan holds on any machine.
#pragma once

#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

inline constexpr int lineFloats = 16; ///< Floats in a cache line.

/// A GEMM goes along k in steps of one 32-bit word: a float, or a pair of bf16 values. It packs B
/// in blocks of at most `gemmDepth` steps by `gemmColumns`.
inline constexpr int64_t gemmDepth = 256, gemmColumns = 576;
/// Every register block's height and width divide this.
inline constexpr int64_t gemmGranule = 96;
/// A strip of A is copied with this stride, which spreads it over the cache's sets. A transposed A
/// is packed in slabs of up to `gemmSlab` rows.
inline constexpr int gemmStripStride = gemmDepth + lineFloats, gemmSlab = 64;
/// The most rows in a tile whose bf16 result is summed over several blocks of B.
inline constexpr int64_t gemmStagedRows = 8 * gemmGranule;

constexpr int64_t gemmSteps(const MatmulShape &shape) {
  return ceilDiv(shape.k * elementBytes(shape.input), elementBytes(ElementType::F32));
}
/// Whether a tile keeps f32 sums of all its rows, because its result's type cannot hold them.
constexpr bool stagesWholeTile(const MatmulShape &shape) {
  return shape.output != ElementType::F32 && gemmSteps(shape) > gemmDepth;
}

/// Where each thing starts in one thread's share of a GEMM's workspace, in floats. A tile takes the
/// same columns from each of a row's `parts`.
struct GemmScratch {
  constexpr explicit GemmScratch(const MatmulShape &shape, int64_t parts = 1) {
    const bool f32 = shape.input == ElementType::F32;
    const int64_t stripRows = f32 ? 8 : 32, panel = f32 ? gemmGranule / 2 : gemmGranule;
    const int64_t depth = atMost(gemmDepth, roundUp(gemmSteps(shape), lineFloats));
    columns = atMost(gemmColumns, parts * roundUp(shape.n / parts, panel));
    slab = stripRows * gemmStripStride;
    panels = slab + (shape.transposeA ? gemmSlab * (depth + 2) : 0);
    sums = panels + depth * columns;
    floats = sums + columns * (stagesWholeTile(shape)             ? atMost(gemmStagedRows, shape.m)
                               : shape.output == ElementType::F32 ? 0
                                                                  : stripRows);
  }

  int64_t slab;   ///< The strip of A comes before it.
  int64_t panels; ///< Of B.
  int64_t sums;   ///< Of a bf16 result, in rows of `columns`.
  int64_t columns, floats;

private:
  static constexpr int64_t atMost(int64_t most, int64_t value) {
    return value < most ? value : most;
  }
};

/// Attention keeps one block of queries and one block of keys in cache, and works on one panel of
/// those queries at a time.
inline constexpr int queryPanel = 32;
inline constexpr int queryBlock = 256;
inline constexpr int keyBlock = 64;

/// Rows past the end of a tile that a register block may read and write.
inline constexpr int slackRows = 8;

/// The floats in a row of a tile that holds one head.
constexpr int64_t paddedHeadSize(int64_t headSize) { return roundUp(headSize, 32); }

/// Also enough for values narrower than `headSize`.
constexpr int64_t attentionTileBytes(int64_t headSize, bool backward) {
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

/// One thread's share of attention's workspace: its tiles, and then f32 sums of one head's dK and
/// dV, if their own type could not hold them.
constexpr int64_t attentionScratchBytes(const AttentionShape &shape) {
  const bool sums = shape.backward && shape.type != ElementType::F32;
  return attentionTileBytes(shape.headSize, shape.backward) +
         (sums ? roundUp(shape.sequence * (shape.headSize + shape.valueSize) * 4, bufferAlignment)
               : 0);
}

} // namespace gptc::cpu
