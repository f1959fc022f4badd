// How the threads of a block share rows and columns in a generated kernel.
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

/// What a sweep's body is given. The `step` of a `Leading` one is known when it is compiled. Unless
/// it is `Marked`, it does not hold the column that the sweep singles out.
template <int Lanes, bool Leading, bool Marked>
struct SweepSlice : Slice<Lanes> {
  static constexpr bool leading = Leading;

  /// `column` is the one that the sweep singles out, as an integer or a float.
  template <typename Number>
  GPTC_DEVICE auto isColumn([[maybe_unused]] Number column) const {
    if constexpr (Marked)
      return makeVector<Lanes>(
          [&](int i) { return static_cast<Number>(this->firstColumn + i) == column; });
    else
      return math::NoLane();
  }
};

/// With `Holds`, a `HeldRow` keeps an input on the chip.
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

  /// The steps of a held row that stay in registers: what Hopper's shared memory has no room for,
  /// as far as 64 registers allow.
  static constexpr int heldStepBytes = 16 * Threads, wholeSteps = Columns / (Threads * Lanes);
  static constexpr int leadingSteps =
      Holds ? std::min(wholeSteps, std::clamp(steps - (224 << 10) / heldStepBytes, 2, 5)) : 0;
  static_assert(!Holds || !shortRow);

  /// A team has its block to itself if it needs the block's barrier or the block's record.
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

  /// Runs `body` on this thread's slices of a row. Members may run it different numbers of times,
  /// so it must not call anything that the team does together.
  ///
  /// The body may leave its stores to a function that it returns. Several steps then load before
  /// any stores, an order that nvcc could not choose itself, since an output may be an input.
  template <typename Body>
  static GPTC_DEVICE void sweep(Body body) {
    sweepSteps<false>(body, 0);
  }

  /// The same for a body that asks `isColumn(column)`. Only the one thread that has that column,
  /// and only around its step, runs a copy of the body that compares.
  template <typename Number, typename Body>
  static GPTC_DEVICE void sweep(Number column, Body body) {
    const bool inside = column >= 0 && column < Columns;
    const int access = inside ? static_cast<int>(column) / Lanes : 0;
    sweepSteps<true>(body, inside && access % Threads == Group::member() ? access / Threads : -1);
  }

private:
  template <bool Marks, typename Body>
  static GPTC_DEVICE void sweepSteps(Body &body, int markedStep) {
    // As many steps at a time as registers allow.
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
