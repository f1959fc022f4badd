// How the threads of a block share rows and columns in a generated kernel.
#pragma once

#include "runtime/cuda/Reduce.h"
#include "runtime/cuda/Vector.h"
#include "support/KernelShapes.h"

namespace gptc::cuda {

/// The `Lanes` adjacent columns that a thread takes in one step of a sweep.
template <int Lanes>
struct Slice {
  int step, firstColumn;

  template <typename Stored>
  GPTC_DEVICE auto load(const Stored *row) const {
    return loadVector<Lanes>(row + firstColumn);
  }
  template <typename Stored, typename T>
  GPTC_DEVICE void store(Stored *row, const Vector<T, Lanes> &value) const {
    storeVector(row + firstColumn, value);
  }
  GPTC_DEVICE Vector<int32_t, Lanes> columns() const {
    return makeVector<Lanes>([&](int i) { return firstColumn + i; });
  }
  template <typename T>
  GPTC_DEVICE Vector<T, Lanes> splat(T value) const {
    return makeVector<Lanes>([&](int) { return value; });
  }
};

template <int Columns, int Threads, int Lanes>
struct RowLayout {
  static_assert(Threads >= 1 && Threads <= 1024 && (Threads & (Threads - 1)) == 0);
  static_assert(Lanes >= 1 && Lanes <= 8 && (Lanes & (Lanes - 1)) == 0 && Columns % Lanes == 0);

  using Group = ThreadGroup<Threads>;

  static constexpr int rowColumns = Columns, teamThreads = Threads, laneCount = Lanes;
  static constexpr int steps = ceilDiv(Columns, Threads *Lanes);

  /// Sweeps of a short row are unrolled, and its column sums stay in registers. The bounds leave
  /// room for three sums among a thread's 255 registers and a block's 65,536.
  static constexpr bool shortRow =
      steps <= 8 && steps * Lanes <= 32 && steps * Lanes * Threads <= 8192;

  /// A team has its block to itself if it needs the block's barrier or the block's record.
  static constexpr int blockThreads = Threads <= warpThreads && shortRow ? 128 : Threads;
  static constexpr int teamsPerBlock = blockThreads / Threads;
  static constexpr int sharedBytes =
      sizeof(float) * (teamsPerBlock > 1 ? blockThreads * Lanes : warpThreads);

  static GPTC_DEVICE int teamInBlock() { return threadIdx.x / Threads; }

  static GPTC_DEVICE Slice<Lanes> slice(int step) {
    return {step, (step * Threads + Group::member()) * Lanes};
  }
  static GPTC_DEVICE bool inRow(Slice<Lanes> lanes) {
    return Columns % (Threads * Lanes) == 0 || lanes.firstColumn < Columns;
  }

  /// Runs `body` on this thread's slices of a row. Members may run it different numbers of times,
  /// so it must not call anything that the team does together.
  template <typename Body>
  static GPTC_DEVICE void sweep(Body body) {
    GPTC_UNROLL_BY(shortRow ? steps : 1)
    for (int step = 0; step < steps; ++step) {
      const Slice<Lanes> lanes = slice(step);
      if (inRow(lanes))
        body(lanes);
    }
  }
};

} // namespace gptc::cuda
