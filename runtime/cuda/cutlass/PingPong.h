// The schedule of a persistent GEMM for sm_90a, around CUTLASS's main loop of TMA copies and
// `wgmma`. One warp loads operands. Two warpgroups take tiles in turn, so that one finishes its
// tile while the other multiplies. A cluster's two blocks take a pair of tiles, one above the
// other, and share the loads of B.
#pragma once

#include "runtime/cuda/Reduce.h"
#include "runtime/cuda/StagedTile.h"
#include "runtime/cuda/cutlass/Cutlass.h"

#include <new>

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#define GPTC_PING_PONG_KERNEL __global__ void __launch_bounds__(384, 1) __cluster_dims__(2, 1, 1)
#else
#define GPTC_PING_PONG_KERNEL __global__ void
#endif

namespace gptc::cuda {

/// C[i, j] is the sum over k of A(i, k) · B(j, k). A transposed operand is stored [k, i].
template <typename T, bool TransposedA, bool TransposedB, int Columns>
struct PingPong {
  using Element =
      std::conditional_t<std::is_same_v<T, BFloat16>, cutlass::bfloat16_t, cutlass::half_t>;
  using Staged = StagedTile<T, Columns>;
  static constexpr int rows = 128, columns = Columns, depth = 64;
  static constexpr int groupThreads = 128, threads = 3 * groupThreads, cluster = 2;
  static constexpr int loaderRegisters = Columns > 128 ? 24 : 40; ///< The others share the rest.
  static constexpr int stages =
      ((226 << 10) / sizeof(T) - rows * Columns) / ((rows + Columns) * depth);

  using TileShape = cute::Shape<cute::Int<rows>, cute::Int<Columns>, cute::Int<depth>>;
  using ClusterShape = cute::Shape<cute::Int<cluster>, cute::_1, cute::_1>;
  template <bool ByColumns>
  using Order =
      std::conditional_t<ByColumns, cutlass::layout::ColumnMajor, cutlass::layout::RowMajor>;
  using MainLoop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, Order<TransposedA>, 8, Element,
      Order<!TransposedB>, 8, float, TileShape, ClusterShape,
      cutlass::gemm::collective::StageCount<stages>,
      cutlass::gemm::KernelTmaWarpSpecializedPingpong>::CollectiveOp;
  using Operands = typename MainLoop::Params;
  using Pipeline = typename MainLoop::MainloopPipeline;
  /// The warpgroups take turns at two things: the tensor cores, and the staged tile.
  using Turns = cutlass::OrderedSequenceBarrier<2, 2>;

  struct Shared {
    typename MainLoop::TensorStorage operands;
    T staged[rows * Columns];
    typename MainLoop::PipelineStorage pipeline;
    typename Turns::SharedStorage turns;
  };

  /// A stack of matrices in global memory.
  struct Matrices {
    const void *data;
    int64_t rowStride, matrixStride = 0;
  };

  /// Makes the TMA descriptors. Elements beyond `m`, `n` or `k` are read as zeros.
  static void describe(OperandBytes &bytes, Matrices a, Matrices b, int m, int n, int k,
                       int matrices = 1) {
    typename MainLoop::Arguments arguments{
        static_cast<const Element *>(a.data), {}, static_cast<const Element *>(b.data), {}};
    cute::get<TransposedA>(arguments.dA) = a.rowStride;
    cute::get<TransposedB>(arguments.dB) = b.rowStride;
    cute::get<2>(arguments.dA) = a.matrixStride;
    cute::get<2>(arguments.dB) = b.matrixStride;
    static_assert(sizeof(Operands) <= sizeof bytes && alignof(Operands) <= alignof(OperandBytes));
    new (&bytes) Operands(
        MainLoop::to_underlying_arguments(cute::make_shape(m, n, k, matrices), arguments, nullptr));
  }

  /// Where an operand's tile starts.
  struct Corner {
    int i, k = 0, matrix = 0;
  };

  /// `tensor`'s coordinates in the form that `MainLoop::load` takes, for one tile and every k. Each
  /// block of a cluster loads half of B's tile, so the second half may start `Jump` rows further
  /// on.
  template <int Rows, int Jump, typename Tensor>
  static GPTC_DEVICE auto tileOf(const Tensor &tensor, Corner corner) {
    using namespace cute;
    const auto alongI = stride<0>(tensor);
    const auto alongK = stride<1>(tensor);
    const auto down = [&] {
      if constexpr (Jump == 0)
        return make_layout(Int<Rows>(), alongI);
      else
        return make_layout(make_shape(Int<Rows / 2>(), _2()),
                           make_stride(alongI, alongI * Int<Rows / 2 + Jump>()));
    }();
    const auto one = make_layout(_1(), _0());
    return make_tensor(domain_offset(make_coord(corner.i, corner.k, corner.matrix), tensor).data(),
                       make_layout(down, make_layout(Int<depth>(), alongK), one,
                                   make_layout(INT_MAX / depth, alongK * Int<depth>()), one));
  }

  /// A warpgroup's accumulators. A thread has four rows, and two columns out of every eight.
  using Sums = decltype(cute::partition_fragment_C(typename MainLoop::TiledMma(),
                                                   cute::take<0, 2>(TileShape())));
  static GPTC_DEVICE int firstRowOfWarp() { return threadIdx.x / warpThreads % 4 * 16; }
  static GPTC_DEVICE int rowOf(int r) {
    return r / 2 * 64 + firstRowOfWarp() + r % 2 * 8 + laneOfWarp() / 4;
  }
  static GPTC_DEVICE int columnOf(int c) { return c / 2 * 8 + threadIdx.x % 4 * 2 + c % 2; }
  static GPTC_DEVICE float &at(Sums &sums, int r, int c) {
    return sums(r / 2 * (Columns / 2) + c / 2 * 4 + r % 2 * 2 + c % 2);
  }

  /// Adds `biasAt(column)` if `biased`, rounds the sums into the staged tile, and waits for the
  /// rest of the warpgroup.
  template <typename BiasAt>
  static GPTC_DEVICE void stage(Sums &sums, Staged staged, bool biased, BiasAt biasAt) {
    GPTC_UNROLL
    for (int c = 0; c < Columns / 4; c += 4) {
      if (biased) {
        const auto bias = makeVector<4>([&](int i) { return biasAt(columnOf(c + i)); });
        GPTC_UNROLL
        for (int i = 0; i < 16; ++i)
          at(sums, i / 4, c + i % 4) += bias[i % 4];
      }
      GPTC_UNROLL
      for (int r = 0; r < 4; r += 2) { // A warp stores 16 x 16 at a time.
        const auto pair = [&](int down, int across) {
          return packPair<T>(at(sums, r + down, c + across), at(sums, r + down, c + across + 1));
        };
        T *row =
            staged.at(r * 32 + firstRowOfWarp() + laneOfWarp() % 16, c * 4 + laneOfWarp() / 16 * 8);
        cute::SM90_U32x4_STSM_N::copy(pair(0, 0), pair(1, 0), pair(0, 2), pair(1, 2),
                                      *reinterpret_cast<cute::uint128_t *>(row));
      }
    }
    cutlass::arch::NamedBarrier::sync(groupThreads, threadIdx.x / groupThreads);
  }

  /// `tileAt(pair, rank)` gives this block's tile of each pair, and every lane calls it. A tile
  /// has:
  ///
  ///   steps                  along k, the same in both blocks; 0 past the last pair
  ///   a, b, jump             two `Corner`s, and a constant for `tileOf`
  ///   prepare()              called before it is multiplied
  ///   finish(sums, staged)   called afterwards
  template <typename TileAt>
  static GPTC_DEVICE void run([[maybe_unused]] const Operands &operands,
                              [[maybe_unused]] TileAt tileAt) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(1024) char sharedBytes[];
    auto &shared = *reinterpret_cast<Shared *>(sharedBytes);
    const int group = cutlass::canonical_warp_group_idx() - 1; // The loading warp is in group -1.
    const int member = threadIdx.x % groupThreads;
    const bool loads = cutlass::canonical_warp_idx_sync() == 0;

    typename Pipeline::Params role;
    role.role = loads        ? Pipeline::ThreadCategory::Producer
                : group >= 0 ? Pipeline::ThreadCategory::Consumer
                             : Pipeline::ThreadCategory::NonParticipant;
    role.is_leader = member == 0;
    role.num_consumers = groupThreads;
    role.transaction_bytes = MainLoop::TmaTransactionBytes;
    Pipeline pipeline(shared.pipeline, role, ClusterShape());
    typename Turns::Params turn;
    turn.group_id = group;
    turn.group_size = groupThreads;
    Turns turns(shared.turns, turn);
    if (threadIdx.x == 0)
      MainLoop::prefetch_tma_descriptors(operands);
    cute::cluster_sync();

    MainLoop loop;
    const int first = blockIdx.x / cluster, clusters = gridDim.x / cluster;
    const int rank = blockIdx.x % cluster;
    if (group < 0) {
      cutlass::arch::warpgroup_reg_dealloc<loaderRegisters>();
      if (loads) {
        const auto any = cute::make_shape(INT_MAX, INT_MAX, INT_MAX);
        auto state = cutlass::make_producer_start_state<Pipeline>();
        for (int pair = first;; pair += clusters) {
          const auto tile = tileAt(pair, rank);
          if (!tile.steps)
            break;
          loop.load(
              operands, pipeline, state,
              cute::make_tuple(tileOf<rows, 0>(operands.tma_load_a.get_tma_tensor(any), tile.a),
                               tileOf<Columns, decltype(tile)::jump>(
                                   operands.tma_load_b.get_tma_tensor(any), tile.b)),
              cute::make_coord(0, 0, cute::_, 0), cute::make_coord_iterator(tile.steps), tile.steps,
              member, rank, shared.operands);
          state.advance(tile.steps);
          syncWarp(wholeWarp);
        }
        loop.load_tail(pipeline, state);
      }
    } else {
      cutlass::arch::warpgroup_reg_alloc<(504 - loaderRegisters) / 2>();
      typename MainLoop::PipelineState state;
      bool own = group == 0;
      for (int pair = first;; pair += clusters, own = !own) {
        const auto tile = tileAt(pair, rank);
        if (!tile.steps)
          break;
        if (own) {
          tile.prepare();
          Sums sums;
          turns.wait();
          loop.mma(pipeline, state, sums, tile.steps, member, shared.operands, operands);
          turns.arrive();
          loop.mma_tail(pipeline, state, tile.steps);
          turns.wait();
          tile.finish(sums, Staged{shared.staged});
          turns.arrive();
        }
        state.advance(tile.steps);
      }
    }
#else
    __trap();
#endif
  }
};

} // namespace gptc::cuda
