// Opens the entries of one list, and cuts them into sets.
#pragma once

#include "support/data/Dataset.h"
#include "support/data/Selection.h"
#include "support/text/Tokenizer.h"

#include <array>

namespace gptc {

/// The shares of training, validation and test.
class Split {
public:
  /// From three weights.
  explicit Split(const std::vector<double> &weights);
  /// nanoGPT's: the first 90%, rounded down, and the rest.
  static Split lastTenth();

  double share(size_t set) const { return shares[set]; }
  /// Where the set starts among `size` things. Set 3 starts at the end.
  int64_t start(size_t set, int64_t size) const;

private:
  std::array<double, 3> shares{};
  bool roundsDown = false;
};

/// Returns the three sets, of which some may be empty. Each Megatron prefix is cut between
/// sequences, and each other entry, with its files joined, between tokens. Texts are tokenized into
/// the cache. Throws `InputError`.
std::array<Dataset, 3> openSources(std::span<const DataEntry> entries, const Split &split,
                                   const Config &config, const std::optional<Tokenizer> &tokenizer);

} // namespace gptc
