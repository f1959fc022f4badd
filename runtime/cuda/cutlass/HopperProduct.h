// A GEMM with an epilogue for sm_90a, around CUTLASS's main loop of TMA copies and `wgmma`. One
// warp loads operands. Two warpgroups take tiles in turn, so that one's epilogue overlaps the
// other's multiplication. The two blocks of a cluster work on tiles above each other, and share B's
// loads.
#pragma once

#include "runtime/cuda/cutlass/Cutlass.h"
#include "runtime/cuda/cutlass/PrefetchTeam.h"

#include <new>

namespace gptc::cuda {

template <typename T, bool TransposeB, int TileColumns, int Depth, int Stagings>
struct HopperTiles {
  using Element =
      std::conditional_t<std::is_same_v<T, BFloat16>, cutlass::bfloat16_t, cutlass::half_t>;
  using Staged = StagedTile<T, TileColumns>;
  using TileShape =
      cute::Shape<cute::Int<epilogueTileRows>, cute::Int<TileColumns>, cute::Int<Depth>>;
  using ClusterShape = cute::Shape<cute::_2, cute::_1, cute::_1>;
  static constexpr bool transposeB = TransposeB;
  static constexpr int groupThreads = 128, threads = 3 * groupThreads, cluster = 2;
  static constexpr int depth = Depth, stagings = Stagings;
  static constexpr int stagedElements = epilogueTileRows * TileColumns;
  static constexpr int stages = ((226 << 10) / sizeof(T) - Stagings * stagedElements) /
                                ((epilogueTileRows + TileColumns) * Depth);

  using MainLoop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, cutlass::layout::RowMajor, 8,
      Element,
      std::conditional_t<TransposeB, cutlass::layout::ColumnMajor, cutlass::layout::RowMajor>, 8,
      float, TileShape, ClusterShape, cutlass::gemm::collective::StageCount<stages>,
      cutlass::gemm::KernelTmaWarpSpecializedPingpong>::CollectiveOp;
  using Pipeline = typename MainLoop::MainloopPipeline;
  /// The warpgroups take turns at the tensor cores, and at the staged tile if they share one.
  using Turns = cutlass::OrderedSequenceBarrier<3 - Stagings, 2>;

  struct Shared {
    typename MainLoop::TensorStorage operands;
    T staged[Stagings][stagedElements];
    typename MainLoop::PipelineStorage pipeline;
    typename Turns::SharedStorage turns;
  };

  static void bind(const MatmulShape &shape, const Call &call, FusedProduct::Operands &operands) {
    typename MainLoop::Arguments arguments{static_cast<const Element *>(call.inputs[0]),
                                           {},
                                           static_cast<const Element *>(call.inputs[1]),
                                           {}};
    cute::get<0>(arguments.dA) = shape.strideA;
    cute::get<TransposeB ? 0 : 1>(arguments.dB) = shape.strideB;
    const auto problem = cute::make_shape<int, int, int, int>(shape.m, shape.n, shape.k, 1);
    static_assert(sizeof(typename MainLoop::Params) <= sizeof operands);
    new (&operands) auto(MainLoop::to_underlying_arguments(problem, arguments, nullptr));
  }

  /// The coordinates of A's and B's tiles, for `MainLoop::load`. Each block loads half of B's tile,
  /// so with two parts each half can come from its own part.
  template <typename Epilogue>
  static GPTC_DEVICE auto coordinates(const typename MainLoop::Params &operands,
                                      const EpilogueArguments &arguments) {
    using namespace cute;
    constexpr int columns = Epilogue::shape.columns, parts = Epilogue::shape.parts;
    const auto tiles = MainLoop().load_init(
        make_shape(static_cast<int>(arguments.rows), columns * parts, arguments.depth, 1),
        operands);
    if constexpr (parts == 1) {
      return tiles;
    } else {
      static_assert(parts == cluster);
      constexpr Int<TileColumns / parts> width;
      const auto b = get<1>(tiles);
      const auto next = stride<0>(b);
      const auto layout = make_layout(
          make_layout(make_shape(width, _2()), make_stride(next, next * Int<columns>())),
          cute::layout<1>(b), make_layout(arguments.across, next * width), cute::layout<3>(b),
          cute::layout<4>(b));
      return make_tuple(get<0>(tiles), make_tensor(b.data(), layout));
    }
  }

  static GPTC_DEVICE void syncGroup(int group) {
    cutlass::arch::NamedBarrier::sync(groupThreads, static_cast<uint32_t>(group));
  }

  /// Rounds a warpgroup's accumulators into the staged tile, 16 x 16 for each warp at a time.
  template <typename Sums>
  static GPTC_DEVICE void stage(const Sums &sums, Staged staged) {
    const int row = threadIdx.x / warpThreads % 4 * 16 + laneOfWarp() % 16;
    GPTC_UNROLL
    for (int i = 0; i < TileColumns; i += 8) {
      const auto pair = [&](int j) { return packPair<T>(sums(i + 2 * j), sums(i + 2 * j + 1)); };
      T *target = staged.at(row + i / (TileColumns / 2) * 64,
                            i % (TileColumns / 2) * 2 + laneOfWarp() / 16 * 8);
      cute::SM90_U32x4_STSM_N::copy(pair(0), pair(1), pair(2), pair(3),
                                    *reinterpret_cast<cute::uint128_t *>(target));
    }
  }
};

template <typename Epilogue, typename Tiles, typename... Parameters>
__global__ void __launch_bounds__(Tiles::threads, 1)
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
    __cluster_dims__(Tiles::cluster, 1, 1)
#endif
        multiplyOnHopper(const __grid_constant__ typename Tiles::MainLoop::Params operands,
                         const __grid_constant__ EpilogueArguments arguments,
                         Parameters... parameters) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using MainLoop = typename Tiles::MainLoop;
  using Pipeline = typename Tiles::Pipeline;
  using Staged = typename Tiles::Staged;
  if (!beginTiles<Epilogue>(arguments))
    return;
  extern __shared__ __align__(1024) char sharedBytes[];
  auto &shared = *reinterpret_cast<typename Tiles::Shared *>(sharedBytes);
  const int group = cutlass::canonical_warp_group_idx() - 1; // The loading warp is in group -1.
  const int member = threadIdx.x % Tiles::groupThreads;
  const bool loads = cutlass::canonical_warp_idx_sync() == 0;

  typename Pipeline::Params role;
  role.role = loads        ? Pipeline::ThreadCategory::Producer
              : group >= 0 ? Pipeline::ThreadCategory::Consumer
                           : Pipeline::ThreadCategory::NonParticipant;
  role.is_leader = member == 0;
  role.num_consumers = Tiles::groupThreads;
  role.transaction_bytes = MainLoop::TmaTransactionBytes;
  Pipeline pipeline(shared.pipeline, role, typename Tiles::ClusterShape());
  typename Tiles::Turns::Params turn;
  turn.group_id = group;
  turn.group_size = Tiles::groupThreads;
  typename Tiles::Turns turns(shared.turns, turn);
  if (threadIdx.x == 0)
    MainLoop::prefetch_tma_descriptors(operands);
  cute::cluster_sync();

  MainLoop loop;
  const int steps = (arguments.depth + Tiles::depth - 1) / Tiles::depth;
  const int down = (arguments.down + 1) / Tiles::cluster, pairs = down * arguments.across;
  const int first = blockIdx.x / Tiles::cluster, clusters = gridDim.x / Tiles::cluster;
  const int rank = blockIdx.x % Tiles::cluster;
  const auto placeOf = [&](int pair) {
    const TilePlace place =
        TilePlace::of(pair, down, arguments.across, (arguments.band + 1) / Tiles::cluster);
    return TilePlace{place.down * Tiles::cluster + rank, place.across};
  };

  if (group < 0) {
    cutlass::arch::warpgroup_reg_dealloc<24>();
    if (loads) {
      const auto coordinates = Tiles::template coordinates<Epilogue>(operands, arguments);
      auto state = cutlass::make_producer_start_state<Pipeline>();
      for (int pair = first; pair < pairs; pair += clusters) {
        const TilePlace place = placeOf(pair);
        loop.load(operands, pipeline, state, coordinates,
                  cute::make_coord(place.down, place.across, cute::_, 0),
                  cute::make_coord_iterator(steps), steps, member, rank, shared.operands);
        state.advance(steps);
      }
      loop.load_tail(pipeline, state);
    }
  } else {
    cutlass::arch::warpgroup_reg_alloc<240>();
    typename MainLoop::PipelineState state;
    state.advance(group * steps);
    const Staged staged{shared.staged[group % Tiles::stagings]};
    for (int pair = first + group * clusters; pair < pairs; pair += 2 * clusters) {
      const TilePlace place = placeOf(pair);
      if (arguments.band != 18)
        Epilogue::run(PrefetchTeam<Epilogue, Staged::columns>(arguments, place), parameters...);
      auto sums = cute::partition_fragment_C(typename MainLoop::TiledMma(),
                                             cute::take<0, 2>(typename Tiles::TileShape()));
      turns.wait();
      loop.mma(pipeline, state, sums, steps, member, shared.operands, operands);
      turns.arrive();
      loop.mma_tail(pipeline, state, steps);
      state.advance(2 * steps);

      if (arguments.bias) {
        GPTC_UNROLL
        for (int c = 0; c < Staged::columns / 4; ++c) {
          const float bias =
              biasOf<Epilogue, Staged>(arguments, place, c / 2 * 8 + member % 4 * 2 + c % 2);
          GPTC_UNROLL
          for (int r = 0; r < 4; ++r)
            sums(r / 2 * (Staged::columns / 2) + c / 2 * 4 + r % 2 * 2 + c % 2) += bias;
        }
      }
      if constexpr (Tiles::stagings == 1)
        turns.wait();
      else
        Tiles::syncGroup(group);
      Tiles::stage(sums, staged);
      Tiles::syncGroup(group);
      runEpilogue<Epilogue>(arguments, placeOf(pair), staged, parameters...);
      if constexpr (Tiles::stagings == 1)
        turns.arrive();
    }
  }
#else
  __trap();
#endif
}

template <typename Epilogue, typename Tiles, typename... Parameters>
FusedProduct hopperProduct(const char *name) {
  return {name,
          kernelEntry<multiplyOnHopper<Epilogue, Tiles, Parameters...>>().address,
          epilogueTileRows,
          Tiles::Staged::columns,
          Tiles::threads,
          sizeof(typename Tiles::Shared),
          Tiles::cluster,
          Tiles::bind};
}

} // namespace gptc::cuda
