// Orders the samples, and lays them out as micro-batches.
#pragma once

#include "support/contract/BatchInputs.h"
#include "support/data/Dataset.h"

#include <optional>
#include <vector>

namespace gptc {

/// Where `index` goes under the permutation of [0, size) that `key` selects.
int64_t permute(int64_t index, int64_t size, uint64_t key);

/// An endless stream of samples. Each strand of the data (see `Dataset::strands`) has its own
/// epochs, in which each of its samples appears once. When shuffling a text, each epoch after the
/// first shifts all samples by less than T tokens. The sample at a position does not depend on
/// earlier reads.
class SampleStream {
public:
  /// Shuffles the samples if there is a seed, and otherwise keeps the order of the data.
  SampleStream(const Dataset &dataset, int64_t sequence, std::optional<uint64_t> shuffleSeed);

  /// Returns a stream whose first `count` positions take a proportional share of samples from the
  /// beginning of every file.
  static SampleStream forEvaluation(const Dataset &dataset, int64_t sequence, int64_t count);

  /// The number of samples in all strands. For held-out data, that many positions cover each sample
  /// exactly once.
  int64_t samplesPerEpoch() const;
  /// Whether every token of every sample has a target, so that counting needs no reading.
  bool countsEveryTarget() const;
  /// Allocates nothing.
  void read(int64_t position, Sample &sample) const;
  /// Prefetches these positions from disk on another thread. Never waits, and allocates nothing.
  void readAhead(int64_t first, int64_t count) const;

private:
  class Order;
  std::shared_ptr<Order> order;
};

/// The host's copy of a program's batch inputs.
class MicroBatch {
public:
  MicroBatch(int64_t samples, int64_t sequence, std::span<const BoundInput> inputs);

  /// Reads `count` samples from position `first` on, and pads with rows that are not counted.
  /// Allocates nothing.
  void fill(const SampleStream &stream, int64_t first, int64_t count);
  // The two parts of `fill`.
  void setRow(int64_t row, const Sample &sample);
  void padFrom(int64_t row);
  /// Counts the targets that are not ignored in `count` samples from position `first` on. `count`
  /// may exceed the micro-batch size. Does not change `tensors()`.
  int64_t countTargets(const SampleStream &stream, int64_t first, int64_t count);

  struct Tensor {
    BoundInput bound;
    std::vector<int32_t> values;
  };
  /// In the order of the constructor's `inputs`.
  const std::vector<Tensor> &tensors() const { return contents; }

private:
  int64_t sequence;
  Sample sample;
  std::vector<Tensor> contents;
};

} // namespace gptc
