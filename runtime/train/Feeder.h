// Uploads this rank's micro-batch from each round of samples. A round has one micro-batch for each
// data-parallel rank.
#pragma once

#include "runtime/train/Batches.h"
#include "runtime/train/Executor.h"
#include "support/config/Config.h"

namespace gptc {

/// Allocates nothing once constructed.
class Feeder {
public:
  Feeder(Executor &executor, const Config &config);

  /// Each round has `stride` samples, of which this rank takes `microBatch`, starting at
  /// `ownStart`.
  const int64_t microBatch, stride, ownStart;

  /// Reads this rank's samples of the round that starts at `first`. Those from `end` on are
  /// padding.
  void read(const SampleStream &stream, int64_t first, int64_t end);
  void upload();
  /// Counts the targets that are not ignored in `count` samples from `first` on, over all ranks.
  /// Every rank calls this. It may overwrite the program's inputs.
  int64_t countTargets(const SampleStream &stream, int64_t first, int64_t count);

private:
  Executor &executor;
  const int64_t lookAhead;  ///< Samples are prefetched from disk this many positions early.
  const StateInfo *counted; ///< Null unless the program counts its own targets.
  MicroBatch batch;
};

} // namespace gptc
