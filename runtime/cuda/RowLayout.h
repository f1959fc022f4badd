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
  ///
  /// The body may leave its stores to a function that it returns. Several steps then load before
  /// any stores, an order that nvcc could not choose itself, since an output may be an input.
  template <typename Body>
  static GPTC_DEVICE void sweep(Body body) {
    constexpr int wholeSteps = Columns / (Threads * Lanes);
    constexpr int together = !shortRow ? 2 : blockThreads <= 256 ? 4 : 1; // As registers allow.
    constexpr int rest = wholeSteps % together;
    GPTC_UNROLL_BY(shortRow ? steps : 1)
    for (int step = 0; step < wholeSteps - rest; step += together)
      runSteps<together>(body, step);
    runSteps<rest>(body, wholeSteps - rest);
    if constexpr (wholeSteps < steps)
      if (inRow(slice(wholeSteps)))
        runSteps<1>(body, wholeSteps);
  }

private:
  template <int Count, typename Body>
  static GPTC_DEVICE void runSteps([[maybe_unused]] Body &body, [[maybe_unused]] int step) {
    if constexpr (Count > 0 && std::is_void_v<decltype(body(slice(0)))>) {
      body(slice(step));
      runSteps<Count - 1>(body, step + 1);
    } else if constexpr (Count > 0) {
      const auto store = body(slice(step));
      runSteps<Count - 1>(body, step + 1);
      store();
    }
  }
};

} // namespace gptc::cuda
