// Uploads this rank's micro-batch from each round of sequences. A round has one micro-batch for
// each data-parallel rank.
#pragma once

#include "runtime/train/Executor.h"
#include "runtime/train/PairPacker.h"
#include "support/config/Config.h"

namespace gptc {

/// What some samples come to, over all ranks.
struct Batch {
  int64_t sequences = 0;
  int64_t targets = 0; ///< Those that are not ignored.
  int64_t divisor = 0; ///< Of the summed loss: the targets, or else the preference pairs.
};

/// Allocates nothing once constructed.
class Feeder {
public:
  /// A program for preference pairs needs `references`, which must outlive this.
  Feeder(Executor &executor, const Config &config, const ReferenceLogProbs *references);

  /// Each round has `stride` sequences, of which this rank takes `microBatch`, starting at
  /// `ownStart`.
  const int64_t microBatch, stride, ownStart;
  /// The most samples that `take` accepts.
  int64_t mostSamples() const { return packer ? globalBatch : INT64_MAX; }

  /// Makes the `count` samples from `first` on the ones to feed. Every rank calls this. It may
  /// overwrite the program's inputs. `stream` must outlive the reading.
  Batch take(const SampleStream &stream, int64_t first, int64_t count);
  /// Reads this rank's sequences of one of their rounds, and pads what is missing.
  void read(int64_t round);
  void upload();

  /// Null unless the samples are preference pairs.
  const PairPacker *pairs() const { return packer ? &*packer : nullptr; }

private:
  int64_t countTargets();

  Executor &executor;
  const int64_t globalBatch;
  const int64_t lookAhead;  ///< Samples are prefetched from disk this many positions early.
  const StateInfo *counted; ///< Null unless the program counts its own targets.
  MicroBatch batch;
  std::optional<PairPacker> packer;

  const SampleStream *samples = nullptr;
  int64_t firstSample = 0, sequences = 0;
};

} // namespace gptc
