// Packs the preference pairs of one step into sequences. The result depends on the pairs alone, and
// so is the same under every layout.
#pragma once

#include "runtime/train/Batches.h"
#include "runtime/train/ReferenceLogProbs.h"

namespace gptc {

/// Allocates nothing once constructed.
class PairPacker {
public:
  struct Pair {
    uint64_t digest;
    int64_t number; ///< Within the step.
    int64_t length, targets;
    int64_t row = 0, slot = 0, start = 0; ///< Its sequence, its index there, and its first token.
  };

  /// A step has at most `mostPairs`, and a sequence at most `slots`.
  PairPacker(int64_t sequence, int64_t mostPairs, int64_t slots,
             const ReferenceLogProbs &references);

  /// Takes the `count` pairs from position `first` on, and returns how many sequences they need.
  int64_t pack(const SampleStream &stream, int64_t first, int64_t count);
  std::span<const Pair> pairs() const { return packed; }
  /// One of those sequences. It is valid until the next call.
  const Sample &read(const SampleStream &stream, int64_t row);

  const int64_t slots;

private:
  struct Row {
    int64_t tokens = 0, pairs = 0;
  };

  const ReferenceLogProbs &references;
  int64_t firstPosition = 0;
  Sample alone, joined;
  std::vector<Pair> packed;
  std::vector<Row> rows;
};

} // namespace gptc
