// The GEMM's two units for bf16 operands. Both sum in f32.
#pragma once

#include "runtime/cpu/Bf16Instructions.h"
#include "runtime/cpu/GemmBlock.h"
#include "runtime/cpu/Half.h"

namespace gptc::cpu::gemm {

struct DotPairs {
  using Element = BFloat16;
  static constexpr const char *description =
      x86::emulatesDotPairs ? "packed panels on AVX-512 BF16 (emulated, so slow)"
                            : "packed panels on AVX-512 BF16";

  GPTC_INLINE static Floats multiplyAdd(Floats sum, const float &a, Floats b, int /*row*/) {
    return x86::dotPairs(sum, x86::broadcast(a), b);
  }
};
using Avx512 = VectorUnit<DotPairs>;

/// Tiles 0 to 3 hold a block's sums, 4 and 5 the strip of A, and 6 and 7 the panel of B.
struct Amx {
  using Element = BFloat16;
  static constexpr const char *description =
      x86::emulatesTiles ? "packed panels on AMX (emulated, so slow)" : "packed panels on AMX";
  static constexpr int side = x86::tileSide;
  static constexpr int stripRows = 2 * side, panelColumns = 2 * side;
  static constexpr int panelVectors = panelColumns / vectorLanes;
  static constexpr int columnsAtOnce = panelColumns, stepsAtOnce = side;
  static constexpr bool takesSlabs = false;

  static constexpr bool needsPermission = !x86::emulatesTiles;

  using InUse = x86::TilesInUse;

  /// The tiles always take a whole panel. Columns past `Vectors` are garbage, and are dropped.
  template <int RowStep, int DepthStep, int Vectors>
  [[gnu::noinline]] static void multiplyBlock(const float *strip, const float *panel, int depth,
                                              const BlockResult &result, Lookahead &ahead) {
    static_assert(DepthStep == 1);
    zeroSums();
    for (int step = 0; step < depth; step += side) {
      x86::loadTile<4>(strip + step, RowStep);
      x86::loadTile<6>(panel + step * panelColumns, panelColumns);
      x86::dotTiles<0, 4, 6>();
      x86::loadTile<7>(panel + step * panelColumns + side, panelColumns);
      x86::dotTiles<1, 4, 7>();
      x86::loadTile<5>(strip + side * RowStep + step, RowStep);
      x86::dotTiles<2, 5, 6>();
      x86::dotTiles<3, 5, 7>();
      for (int line = 0; line < 4 && !ahead.isDone(); ++line)
        ahead.fetch();
    }
    alignas(64) float sums[stripRows][panelColumns];
    x86::storeTile<0>(sums[0], panelColumns);
    x86::storeTile<1>(sums[0] + side, panelColumns);
    x86::storeTile<2>(sums[side], panelColumns);
    x86::storeTile<3>(sums[side] + side, panelColumns);
    const BlockResult to = result;
    for (int row = 0; row < stripRows; ++row)
      for (int column = 0; column < Vectors * vectorLanes; column += vectorLanes)
        store(to.c + row * to.stride + column,
              load(sums[row] + column) + load(to.addend + row * to.addendStride + column));
  }

  static int64_t runAtPeak(int64_t effort) {
    const InUse inUse{};
    const int64_t rounds = ceilDiv(effort, x86::emulatesTiles ? 1024 : 16);
    for (int64_t round = 0; round < rounds; ++round) {
      x86::dotTiles<0, 4, 6>();
      x86::dotTiles<1, 4, 7>();
      x86::dotTiles<2, 5, 6>();
      x86::dotTiles<3, 5, 7>();
    }
    return rounds * stripRows * panelColumns * side * 4;
  }

private:
  GPTC_INLINE static void zeroSums() {
    x86::zeroTile<0>();
    x86::zeroTile<1>();
    x86::zeroTile<2>();
    x86::zeroTile<3>();
  }
};

} // namespace gptc::cpu::gemm
