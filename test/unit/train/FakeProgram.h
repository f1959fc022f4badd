// A program without a compiler: a table of next-token logits, trained by plain gradient descent.
#pragma once

#include "runtime/core/Program.h"
#include "support/base/Random.h"

#include <vector>

namespace gptc {

inline constexpr int fakeVocabulary = 5, fakePaddedVocabulary = 8, fakeSequence = 4;

/// What the fake device shows to the runtime, and what it saw.
struct FakeWorld {
  struct Launch {
    Entry entry;
    RandomKey key;
    float targetCount, learningRate, correction1;
    int64_t heapAllocations; ///< By the whole process so far.
  };

  bool hasDevice = true;
  bool failsToRecord = false; ///< Otherwise it does not try.
  int64_t freeBytes = 1 << 20;
  uint32_t divergingStep = 0; ///< Its loss is NaN.
  size_t signalledLaunch = 0; ///< SIGUSR1 arrives during it; from 1.
  int deviceAllocations = 0, kernelsMade = 0;
  std::vector<Launch> launches;
};
extern FakeWorld fakeWorld;

/// Resets `fakeWorld`. The program lasts until the next call. The table's first two rows are the
/// external "net.head", and the other three, transposed, "net.tail". `Init` sets them to zero.
const Program &makeFakeProgram(const std::string &config, int microBatch);

} // namespace gptc
