// gptc's own GEMM with an epilogue, for sm_80 and later. Each block computes one tile.
#pragma once

#include "runtime/cuda/TensorTiles.h"
#include "runtime/cuda/TileTeam.h"

#include <new>

namespace gptc::cuda {

template <typename T>
struct ProductOperands {
  const T *a, *b;
  int64_t strideA, strideB;
};

/// A tile's columns of B, which come in equal shares from each part of the product.
template <typename Layout, typename T, bool Transposed>
struct PartsOperand : TileOperand<T, Transposed> {
  GPTC_DEVICE const T *at(int i, int k) const {
    return TileOperand<T, Transposed>::at(i / Layout::width * Layout::columns + i % Layout::width,
                                          k);
  }
  GPTC_DEVICE bool has(int i) const { return i % Layout::width < this->count; }
};

template <typename Epilogue, typename T, bool TransposeB, typename... Parameters>
__global__ void __launch_bounds__(TensorTiles<T, epilogueTileRows>::threads, 2)
    multiplyWithEpilogue(ProductOperands<T> operands, EpilogueArguments arguments,
                         Parameters... parameters) {
  constexpr int side = epilogueTileRows;
  using Tiles = TensorTiles<T, side>;
  using Layout = TileLayout<Epilogue, side>;
  using Staged = StagedTile<T, side>;
  if (!beginTiles<Epilogue>(arguments))
    return;
  const int tiles = arguments.down * arguments.across;
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const TilePlace place = TilePlace::of(tile, arguments.down, arguments.across, arguments.band);
    const int64_t row = int64_t{place.down} * side;
    const int column = place.across * Layout::width;
    const TileOperand<T, false> a{operands.a + row * operands.strideA, operands.strideA,
                                  static_cast<int>(arguments.rows - row)};
    const PartsOperand<Layout, T, !TransposeB> b{
        {operands.b + column * (TransposeB ? operands.strideB : 1), operands.strideB,
         Layout::columns - column}};

    typename Tiles::Sums sums{};
    Tiles::accumulate(sums, a, b, arguments.depth, a.has(Tiles::firstRowOfWarp()));
    const Staged staged{sharedMemory<T>()};
    Tiles::stage(sums, staged, [&](int each) {
      return arguments.bias ? biasOf<Epilogue, Staged>(arguments, place, each) : 0;
    });
    const TileTeam<Epilogue, Staged> team(arguments, place, staged);
    team.keepProduct();
    Epilogue::run(team, parameters...);
    syncBlock(); // The next tile's operands overwrite the staged tile.
  }
}

template <typename Epilogue, typename T, bool TransposeB, typename... Parameters>
FusedProduct tensorCoreProduct() {
  using Tiles = TensorTiles<T, epilogueTileRows>;
  return {"gptc's tensor-core tiles",
          kernelEntry<multiplyWithEpilogue<Epilogue, T, TransposeB, Parameters...>>().address,
          epilogueTileRows,
          epilogueTileRows,
          Tiles::threads,
          Tiles::sharedBytes,
          0,
          [](const MatmulShape &shape, const Call &call, OperandBytes &operands) {
            new (&operands) ProductOperands<T>{static_cast<const T *>(call.inputs[0]),
                                               static_cast<const T *>(call.inputs[1]),
                                               shape.strideA, shape.strideB};
          }};
}

} // namespace gptc::cuda
