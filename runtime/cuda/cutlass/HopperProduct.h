// A GEMM with an epilogue, for sm_90a.
#pragma once

#include "runtime/cuda/cutlass/PingPong.h"
#include "runtime/cuda/cutlass/PrefetchTeam.h"

namespace gptc::cuda {

template <typename Epilogue, typename Schedule, typename Run>
struct HopperTile {
  using Layout = TileLayout<Epilogue, Schedule::columns>;
  using Staged = typename Schedule::Staged;
  static_assert(Schedule::rows == epilogueTileRows && Epilogue::shape.parts <= Schedule::cluster);
  static constexpr int jump = Epilogue::shape.parts == 1 ? 0 : Layout::columns - Layout::width;

  GPTC_DEVICE void prepare() const {
    run(PrefetchTeam<Epilogue, Schedule::columns>(arguments, place));
  }

  GPTC_DEVICE void finish(typename Schedule::Sums &sums, Staged staged) const {
    Schedule::stage(sums, staged, arguments.bias,
                    [&](int column) { return biasOf<Epilogue, Staged>(arguments, place, column); });
    const TileTeam<Epilogue, Staged> team(arguments, place, staged);
    team.keepProduct();
    run(team);
  }

  const EpilogueArguments &arguments;
  Run run; ///< Runs the epilogue with a team.
  TilePlace place;
  int steps;
  typename Schedule::Corner a{place.down * Schedule::rows}, b{place.across * Layout::width};
};

template <typename Epilogue, typename Schedule, typename... Parameters>
GPTC_PING_PONG_KERNEL multiplyOnHopper(const __grid_constant__ typename Schedule::Operands operands,
                                       const __grid_constant__ EpilogueArguments arguments,
                                       Parameters... parameters) {
  if (!beginTiles<Epilogue>(arguments))
    return;
  const auto run = [=](const auto &team) { Epilogue::run(team, parameters...); };
  Schedule::run(operands, [&](int pair, int rank) {
    const int down = (arguments.down + 1) / 2;
    const bool exists = pair < down * arguments.across;
    const TilePlace place =
        TilePlace::of(exists ? pair : 0, down, arguments.across, (arguments.band + 1) / 2);
    return HopperTile<Epilogue, Schedule, decltype(run)>{
        arguments,
        run,
        {2 * place.down + rank, place.across},
        exists ? (arguments.depth + Schedule::depth - 1) / Schedule::depth : 0};
  });
}

template <typename Epilogue, typename T, bool TransposeB, typename... Parameters>
FusedProduct hopperProduct() {
  // The widest tile whose sums fit in registers. Along B's stored rows, a copy takes 64 columns.
  constexpr int columns = Epilogue::shape.parts > 1 && !TransposeB ? 128 : 192;
  using Schedule = PingPong<T, false, !TransposeB, columns>;
  return {"CUTLASS",
          kernelEntry<multiplyOnHopper<Epilogue, Schedule, Parameters...>>().address,
          Schedule::rows,
          columns,
          Schedule::threads,
          sizeof(typename Schedule::Shared),
          Schedule::cluster,
          [](const MatmulShape &shape, const Call &call, OperandBytes &operands) {
            Schedule::describe(operands, {call.inputs[0], shape.strideA},
                               {call.inputs[1], shape.strideB}, shape.m, shape.n, shape.k);
          }};
}

} // namespace gptc::cuda
