// How the threads of a block share rows and columns in a generated kernel. A team is the threads
// that work on one row, and a sweep is one pass of the team over the row's columns.
#pragma once

#include "runtime/cuda/Math.h"
#include "runtime/cuda/Reduce.h"
#include "support/contract/KernelShapes.h"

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

/// The argument of a sweep's body. If `Leading`, `step` is a compile-time constant after unrolling,
/// so it can index registers. Unless `Marked`, the slice is known not to contain the column passed
/// to `sweep(column, body)`.
template <int Lanes, bool Leading, bool Marked>
struct SweepSlice : Slice<Lanes> {
  static constexpr bool leading = Leading;

  /// Tests which lanes are at `column`, which must be the integer or float passed to `sweep`.
  template <typename Number>
  GPTC_DEVICE auto isColumn([[maybe_unused]] Number column) const {
    if constexpr (Marked)
      return makeVector<Lanes>(
          [&](int i) { return static_cast<Number>(this->firstColumn + i) == column; });
    else
      return math::NoLane();
  }
};

/// If `Holds`, a `HeldRow` caches one input row in registers and shared memory.
template <int Columns, int Threads, int Lanes, bool Holds = false>
struct RowLayout {
  static_assert(Threads >= 1 && Threads <= 1024 && (Threads & (Threads - 1)) == 0);
  static_assert(Lanes >= 1 && Lanes <= 8 && (Lanes & (Lanes - 1)) == 0 && Columns % Lanes == 0);

  using Group = ThreadGroup<Threads>;

  static constexpr int rowColumns = Columns, teamThreads = Threads, laneCount = Lanes;
  static constexpr int steps = ceilDiv(Columns, Threads *Lanes);

  /// Sweeps of a short row are unrolled, and its column sums stay in registers. The bounds leave
  /// room for three sums among a thread's 255 registers and a block's 65,536.
  static constexpr bool shortRow =
      steps <= 8 && steps * Lanes <= 32 && steps * Lanes * Threads <= cudaShortRowColumns;

  /// `leadingSteps` is the number of a held row's steps that stay in registers: the steps that
  /// would overflow Hopper's shared memory, clamped to suit a budget of 64 registers per thread.
  static constexpr int heldStepBytes = 16 * Threads, wholeSteps = Columns / (Threads * Lanes);
  static constexpr int leadingSteps =
      Holds ? std::min(wholeSteps, std::clamp(steps - (224 << 10) / heldStepBytes, 2, 5)) : 0;
  static_assert(!Holds || !shortRow);

  /// A team gets a whole block if it needs block barriers (it is wider than a warp), or accumulates
  /// directly into the block's record of partial sums (its row is long).
  static constexpr int blockThreads = Threads <= warpThreads && shortRow ? 128 : Threads;
  static constexpr int teamsPerBlock = blockThreads / Threads;
  static constexpr int sharedBytes =
      sizeof(float) * (teamsPerBlock > 1 ? blockThreads * Lanes : warpThreads);

  /// The blocks that share an SM if each thread has this many registers.
  template <int Registers>
  static constexpr int blocksWith = std::max(1, 65536 / (Registers * blockThreads));

  static GPTC_DEVICE int teamInBlock() { return threadIdx.x / Threads; }

  static GPTC_DEVICE Slice<Lanes> slice(int step) {
    return {step, (step * Threads + Group::member()) * Lanes};
  }
  static GPTC_DEVICE bool inRow(Slice<Lanes> lanes) {
    return Columns % (Threads * Lanes) == 0 || lanes.firstColumn < Columns;
  }

  /// Runs `body` on this thread's slices of a row. Threads may run it different numbers of times,
  /// so it must not call team-wide operations such as barriers or reductions.
  ///
  /// The body may defer its stores by returning a function that performs them. The loads of several
  /// steps then precede their stores. nvcc cannot reorder them itself, since an output may alias an
  /// input.
  template <typename Body>
  static GPTC_DEVICE void sweep(Body body) {
    sweepSteps<false>(body, 0);
  }

  /// Sweeps a row with a body that calls `isColumn(column)`. Only the thread that owns `column`,
  /// and only in the group of steps that contains it, runs the instantiation of the body that
  /// compares.
  template <typename Number, typename Body>
  static GPTC_DEVICE void sweep(Number column, Body body) {
    const bool inside = column >= 0 && column < Columns;
    const int access = inside ? static_cast<int>(column) / Lanes : 0;
    sweepSteps<true>(body, inside && access % Threads == Group::member() ? access / Threads : -1);
  }

private:
  template <bool Marks, typename Body>
  static GPTC_DEVICE void sweepSteps(Body &body, int markedStep) {
    // Process as many steps at a time as the register budget allows.
    constexpr int together = leadingSteps > 3 ? 1 : !shortRow ? 2 : blockThreads <= 256 ? 4 : 1;
    constexpr int rest = (wholeSteps - leadingSteps) % together;
    if constexpr (Holds) {
      GPTC_UNROLL
      for (int step = 0; step < leadingSteps; ++step)
        runGroup<1, true, Marks>(body, step, markedStep);
    }
    GPTC_UNROLL_BY(shortRow ? steps : 1)
    for (int step = leadingSteps; step < wholeSteps - rest; step += together)
      runGroup<together, false, Marks>(body, step, markedStep);
    runGroup<rest, false, Marks>(body, wholeSteps - rest, markedStep);
    if constexpr (wholeSteps < steps)
      if (inRow(slice(wholeSteps)))
        runGroup<1, false, Marks>(body, wholeSteps, markedStep);
  }

  template <int Count, bool Leading, bool Marks, typename Body>
  static GPTC_DEVICE void runGroup(Body &body, int step, [[maybe_unused]] int markedStep) {
    if constexpr (Marks)
      if (markedStep >= step && markedStep < step + Count)
        return runSteps<Count, SweepSlice<Lanes, Leading, true>>(body, step);
    runSteps<Count, SweepSlice<Lanes, Leading, false>>(body, step);
  }

  template <int Count, typename Part, typename Body>
  static GPTC_DEVICE void runSteps([[maybe_unused]] Body &body, [[maybe_unused]] int step) {
    if constexpr (Count > 0 && std::is_void_v<decltype(body(Part{slice(0)}))>) {
      body(Part{slice(step)});
      runSteps<Count - 1, Part>(body, step + 1);
    } else if constexpr (Count > 0) {
      const auto store = body(Part{slice(step)});
      runSteps<Count - 1, Part>(body, step + 1);
      store();
    }
  }
};

} // namespace gptc::cuda
