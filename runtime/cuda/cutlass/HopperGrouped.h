// A grouped GEMM for sm_90a. One TMA descriptor serves all the experts, so the host needs no
// counts.
//
// A tile of activations may read on into the next expert's rows, whose results it does not store.
// The weights' gradient sums over rows, so it must read zeros there. Its descriptor is a stack of
// matrices of R rows that lie one row apart, where R is the launch's rows: matrix e ends at row e.
// A tile reads the last rows of the matrix that ends where its piece's rows do.
#pragma once

#include "runtime/cuda/GroupedPieces.h"
#include "runtime/cuda/cutlass/PingPong.h"

namespace gptc::cuda {

template <GroupedMatmulShape::Form Form, typename T>
struct HopperGroupedTile {
  static constexpr bool forward = Form == GroupedMatmulShape::Form::Forward;
  static constexpr bool ofWeights = Form == GroupedMatmulShape::Form::WeightGradient;
  static constexpr int side = 128, jump = 0;
  using Schedule = PingPong<T, ofWeights, !forward, side>;
  using Result = std::conditional_t<ofWeights, float, T>;

  static void describe(const GroupedMatmulShape &shape, const Call &call, OperandBytes &operands) {
    if constexpr (ofWeights) {
      const auto stack = [&](const void *matrix, int64_t stride) -> typename Schedule::Matrices {
        return {static_cast<const T *>(matrix) - call.rows * stride, stride, stride};
      };
      Schedule::describe(operands, stack(call.inputs[0], shape.strideY),
                         stack(call.inputs[1], shape.strideX), shape.outputs, shape.inputs,
                         call.rows, call.rows + 1);
    } else {
      const MatmulShape one = shape.product(call.rows);
      // Only matrix 0 of A is read.
      Schedule::describe(operands, {call.inputs[0], one.strideA, one.m * one.strideA},
                         {call.inputs[1], one.strideB, shape.outputs * shape.inputs}, one.m, one.n,
                         one.k, shape.experts);
    }
  }

  GPTC_DEVICE HopperGroupedTile(const GroupedMatmulArguments &arguments, int allRows, int pair,
                                int rank) {
    const GroupedMatmulShape &shape = arguments.shape;
    const int outputs = shape.outputs, inputs = shape.inputs;
    const int column = pair % arguments.across * side, band = pair / arguments.across;
    const auto stepsFor = [](int k) { return (k + Schedule::depth - 1) / Schedule::depth; };
    columns = (forward ? outputs : inputs) - column;
    if constexpr (ofWeights) {
      const int pairs = (arguments.down + 1) / 2;
      const RowPiece piece(arguments, band / pairs);
      if (!piece.exists)
        return;
      const GroupRows &own = piece.rows;
      const int row = (band % pairs * 2 + rank) * side;
      a = {row, allRows - own.count, own.first + own.count};
      b = {column, a.k, a.matrix};
      steps = own.count ? stepsFor(own.count) : 1;
      rows = outputs - row;
      stride = inputs;
      c = piece.result + row * stride + column;
      accumulate = piece.accumulate;
    } else {
      const GroupRows own = rowsOfTile(arguments.counts, shape.experts, band, 2 * side);
      a = {own.first + rank * side};
      b = {column, 0, own.expert};
      steps = own.count ? stepsFor(forward ? inputs : outputs) : 0;
      rows = own.count - rank * side;
      stride = forward ? shape.strideY : shape.strideX;
      c = static_cast<Result *>(arguments.c) + a.i * stride + column;
      if (forward && arguments.bias)
        bias = static_cast<const T *>(arguments.bias) + own.expert * shape.outputs + column;
    }
  }

  GPTC_DEVICE void prepare() const {}

  GPTC_DEVICE void finish(typename Schedule::Sums &sums,
                          [[maybe_unused]] typename Schedule::Staged staged) const {
    if constexpr (ofWeights) {
      GPTC_UNROLL
      for (int r = 0; r < 4; ++r) {
        const int row = Schedule::rowOf(r);
        const auto holds = [&](int j) { return row < rows && Schedule::columnOf(2 * j) < columns; };
        const auto at = [&](int j) { return c + row * stride + Schedule::columnOf(2 * j); };
        const auto old = makeVector<side / 8>([&](int j) {
          return accumulate && holds(j) ? loadVector<2>(at(j)) : Vector<float, 2>{};
        });
        GPTC_UNROLL
        for (int j = 0; j < side / 8; ++j)
          if (holds(j))
            storeVector(at(j), old[j] + Vector<float, 2>{Schedule::at(sums, r, 2 * j),
                                                         Schedule::at(sums, r, 2 * j + 1)});
      }
    } else {
      Schedule::stage(sums, staged, bias,
                      [&](int j) { return j < columns ? loadScalar(bias + j) : 0; });
      const int member = threadIdx.x % Schedule::groupThreads, column = member % 16 * 8;
      GPTC_UNROLL
      for (int done = 0; done < side; done += Schedule::groupThreads / 16)
        if (const int row = done + member / 16; row < rows && column < columns)
          storeGlobal(c + row * stride + column, staged.wordAt(row, column));
    }
  }

  int steps = 0;
  typename Schedule::Corner a{}, b{};

private:
  Result *c = nullptr;
  int64_t stride = 0;
  int rows = 0, columns; ///< Of the result, from the tile's corner on.
  const T *bias = nullptr;
  bool accumulate = false;
};

template <typename Tile>
GPTC_PING_PONG_KERNEL
multiplyGroupsOnHopper(const __grid_constant__ typename Tile::Schedule::Operands operands,
                       const __grid_constant__ GroupedMatmulArguments arguments, int rows) {
  Tile::Schedule::run(operands,
                      [&](int pair, int rank) { return Tile(arguments, rows, pair, rank); });
}

template <GroupedMatmulShape::Form Form, typename T>
PersistentGroupedEntry hopperGroupedEntry() {
  using Tile = HopperGroupedTile<Form, T>;
  using Schedule = typename Tile::Schedule;
  return {kernelEntry<multiplyGroupsOnHopper<Tile>>().address,
          Tile::side,
          Schedule::threads,
          sizeof(typename Schedule::Shared),
          Schedule::cluster,
          Tile::describe};
}

} // namespace gptc::cuda
