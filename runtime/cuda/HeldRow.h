// Caches a long row in registers and shared memory, so that repeated sweeps (passes over the row's
// columns) read it from global memory only once.
#pragma once

#include "runtime/cuda/RowLayout.h"

namespace gptc::cuda {

/// A thread handles the same columns in every sweep, so it caches only those and needs no barrier.
/// Its first `Layout::leadingSteps` steps stay in registers, and the next `sharedSteps` in shared
/// memory. Any remaining steps are reloaded from global memory in each sweep.
template <typename Layout, typename Stored>
class HeldRow {
  using Word = Vector<uint32_t, 4>;
  static_assert(Layout::leadingSteps > 0 && sizeof(Stored) * Layout::laneCount == sizeof(Word));

public:
  GPTC_DEVICE HeldRow(const Stored *row, int sharedSteps)
      : row(row), endStep(Layout::leadingSteps + sharedSteps) {
    GPTC_UNROLL
    for (int step = 0; step < Layout::leadingSteps; ++step)
      leading[step] = fetch(step);
    constexpr int inFlight = 4;
    GPTC_UNROLL_BY(1)
    for (int first = Layout::leadingSteps; first < endStep; first += inFlight) {
      const auto words = makeVector<inFlight>([&](int i) {
        return first + i < endStep && Layout::inRow(Layout::slice(first + i)) ? fetch(first + i)
                                                                              : Word{};
      });
      GPTC_UNROLL
      for (int i = 0; i < inFlight; ++i)
        if (first + i < endStep)
          storeShared(placeOf(first + i), words[i]);
    }
  }

  template <typename Lanes>
  GPTC_DEVICE auto load(Lanes lanes) const {
    Word word;
    if constexpr (Lanes::leading)
      word = leading[lanes.step];
    else if (lanes.step < endStep)
      word = loadAligned<Word>(placeOf(lanes.step));
    else
      word = fetch(lanes.step);
    if constexpr (sizeof(Stored) == 2)
      return unpackPairs<Stored>(word);
    else
      return makeVector<Layout::laneCount>([&](int i) { return bitCast<Stored>(word[i]); });
  }

private:
  GPTC_DEVICE Word fetch(int step) const {
    return loadAligned<Word>(row + Layout::slice(step).firstColumn);
  }
  static GPTC_DEVICE Word *placeOf(int step) {
    constexpr int wordsTaken = Layout::sharedBytes / sizeof(Word);
    return sharedMemory<Word>() + wordsTaken + (step - Layout::leadingSteps) * Layout::teamThreads +
           Layout::Group::member();
  }

  const Stored *row;
  int endStep;
  Word leading[Layout::leadingSteps];
};

} // namespace gptc::cuda
