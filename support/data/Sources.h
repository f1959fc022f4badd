// Opens one list of data sources, and splits it into training, validation and test sets.
#pragma once

#include "support/data/Dataset.h"
#include "support/data/Selection.h"
#include "support/text/Tokenizer.h"

#include <array>

namespace gptc {

/// The shares of training, validation and test.
class Split {
public:
  /// Takes three weights, which need not sum to 1.
  explicit Split(const std::vector<double> &weights);
  /// nanoGPT's split: the first 90%, rounded down, for training, and the rest for validation.
  static Split lastTenth();

  double share(size_t set) const { return shares[set]; }
  /// The index at which `set` starts among `size` items. For set 3, returns `size`.
  int64_t start(size_t set, int64_t size) const;

private:
  std::array<double, 3> shares{};
  bool roundsDown = false;
};

/// Returns the three sets, some of which may be empty. Each Megatron prefix is split at sequence
/// boundaries. Any other entry has its files concatenated, and is split between tokens, or between
/// conversations. Texts are tokenized into the cache. The entries must have been prepared. Throws
/// `InputError`.
std::array<Dataset, 3> openSources(std::span<const DataEntry> entries, const Split &split,
                                   const Config &config, const std::optional<Tokenizer> &tokenizer);

} // namespace gptc
