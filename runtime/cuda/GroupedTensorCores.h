// A grouped GEMM on tensor cores.
#pragma once

#include "runtime/cuda/GroupedTile.h"
#include "runtime/cuda/TensorTiles.h"

namespace gptc::cuda {

template <typename T, int Side, typename Tile>
GPTC_DEVICE void storeRounded(const Tile &tile, typename TensorTiles<T, Side>::Sums &sums) {
  using Tiles = TensorTiles<T, Side>;
  const StagedTile<T, Side> staged{sharedMemory<T>()};
  Tiles::stage(sums, staged, [&](int column) { return tile.biasAt(column); });
  constexpr int across = Side / 8;
  const int column = threadIdx.x % across * 8;
  GPTC_UNROLL
  for (int done = 0; done < Side; done += Tiles::threads / across)
    if (const int row = done + threadIdx.x / across; tile.holds(row, column))
      storeGlobal(tile.result(row, column), staged.wordAt(row, column));
}

/// Stores fp32 results. Adjacent lanes swap two columns of one row for two columns of another, so
/// that each lane has 16 contiguous bytes to store.
template <typename Tiles, typename Tile>
GPTC_DEVICE void storeFloats(const Tile &tile, const typename Tiles::Sums &sums) {
  constexpr int warpSide = Tiles::warpSide;
  using Quad = Vector<float, 4>;
  const bool odd = laneOfWarp() % 2;
  const int column = Tiles::firstColumnOfWarp() + laneOfWarp() % 4 / 2 * 4;
  GPTC_UNROLL
  for (int i = 0; i < warpSide / 16; ++i) {
    const int row = Tiles::firstRowOfWarp() + Tiles::Sums::rowOf(2 * i + odd);
    // Issue all loads first: the compiler cannot move a load above a store that may alias it.
    const auto old = makeVector<warpSide / 8>([&](int j) {
      return tile.accumulate && tile.holds(row, column + 8 * j)
                 ? loadVector<4>(tile.result(row, column + 8 * j))
                 : Quad{};
    });
    GPTC_UNROLL
    for (int j = 0; j < warpSide / 8; ++j) {
      const float (&own)[4] = sums.tile[i][j];
      const float left = shuffleXor(wholeWarp, odd ? own[0] : own[2], 1);
      const float right = shuffleXor(wholeWarp, odd ? own[1] : own[3], 1);
      const Quad quad{odd ? left : own[0], odd ? right : own[1], odd ? own[2] : left,
                      odd ? own[3] : right};
      if (tile.holds(row, column + 8 * j))
        storeVector(tile.result(row, column + 8 * j), old[j] + quad);
    }
  }
}

/// The rows of every operand except the bias must be 16-byte aligned and a multiple of 16 bytes
/// long.
template <GroupedMatmulShape::Form Form, typename T, int Side>
__global__ void __launch_bounds__(TensorTiles<T, Side>::threads, 2)
    multiplyOnTensorCores(GroupedMatmulArguments arguments) {
  using Tiles = TensorTiles<T, Side>;
  const GroupedTile<Form, T, Side> tile(arguments);
  if (tile.idle())
    return;
  typename Tiles::Sums sums{};
  Tiles::accumulate(sums, tile.a, tile.b, tile.depth,
                    tile.holds(Tiles::firstRowOfWarp(), Tiles::firstColumnOfWarp()));
  if constexpr (Form == GroupedMatmulShape::Form::WeightGradient)
    storeFloats<Tiles>(tile, sums);
  else
    storeRounded<T, Side>(tile, sums);
}

} // namespace gptc::cuda
