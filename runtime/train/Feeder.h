// Gives this rank's device its part of each round of samples.
#pragma once

#include "runtime/train/Batches.h"
#include "runtime/train/Executor.h"
#include "support/config/Config.h"

namespace gptc {

/// Allocates nothing once constructed.
class Feeder {
public:
  Feeder(Executor &executor, const Config &config);

  /// The data ranks take `stride` samples at a time, of which this one's start at `ownStart`.
  const int64_t microBatch, stride, ownStart;

  /// Reads this rank's samples of the round that starts at `first`. Those from `end` on are
  /// padding.
  void read(const SampleStream &stream, int64_t first, int64_t end);
  void upload();
  /// Over all ranks, which all call this. It may overwrite the program's inputs.
  int64_t countTargets(const SampleStream &stream, int64_t first, int64_t count);

private:
  Executor &executor;
  const int64_t lookAhead;  ///< The disk is asked for samples this many positions early.
  const StateInfo *counted; ///< Null unless the program counts its own targets.
  const bool ignores;
  MicroBatch batch;
};

} // namespace gptc
