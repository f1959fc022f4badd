// Cuts tokens into samples, orders them, and lays them out as micro-batches.
#pragma once

#include "runtime/train/BatchInputs.h"
#include "support/data/Dataset.h"

#include <optional>
#include <vector>

namespace gptc {

/// Where `index` goes under the permutation of [0, size) that `key` selects.
int64_t permute(int64_t index, int64_t size, uint64_t key);

/// An endless stream of samples. Each strand of the data has its own epochs, in which each of its
/// samples appears once. Sample i is tokens iT to iT+T inclusive; when shuffling, each epoch after
/// the first moves them all along by less than T. What a position holds depends on nothing that
/// was read before it.
class SampleStream {
public:
  /// In the order of the data if there is no seed.
  SampleStream(const Dataset &dataset, int64_t sequence, std::optional<uint64_t> shuffleSeed);

  /// One whose first `count` positions give every file its share, from that file's beginning.
  static SampleStream forEvaluation(const Dataset &dataset, int64_t sequence, int64_t count);

  /// The samples of all strands. If the data is held out, that many positions take each once.
  int64_t samplesPerEpoch() const;
  /// Fills `window` with the T+1 tokens of the sample at `position`. Allocates nothing.
  void read(int64_t position, std::span<int32_t> window) const;
  /// Has another thread ask the disk for these positions. Never waits, and allocates nothing.
  void readAhead(int64_t first, int64_t count) const;

private:
  class Order;
  std::shared_ptr<Order> order;
};

/// The host's copy of a program's batch inputs.
class MicroBatch {
public:
  MicroBatch(int64_t samples, int64_t sequence, std::optional<int32_t> ignoredToken,
             std::span<const BoundInput> inputs);

  /// Reads `count` samples from position `first` on, and pads with rows that are not counted.
  /// Allocates nothing.
  void fill(const SampleStream &stream, int64_t first, int64_t count);
  /// The counted targets in any number of samples. Leaves the contents alone.
  int64_t countTargets(const SampleStream &stream, int64_t first, int64_t count);

  struct Tensor {
    BoundInput bound;
    std::vector<int32_t> values;
  };
  /// In the order of the constructor's `inputs`.
  const std::vector<Tensor> &tensors() const { return contents; }

private:
  int64_t sequence;
  std::optional<int32_t> ignoredToken;
  std::vector<int32_t> window;
  std::vector<Tensor> contents;
};

} // namespace gptc
