// The tokens of one of a run's sets: training, validation or test.
#pragma once

#include "support/data/DataFiles.h"
#include "support/data/Tokens.h"

namespace gptc {

/// Sample i of a run of tokens is its tokens iT to iT+T inclusive.
inline int64_t samplesIn(const Tokens &tokens, int64_t sequence) {
  return tokens.size() == 0 ? 0 : (tokens.size() - 1) / sequence;
}

/// Copies share the files.
struct Dataset {
  /// An entry of the configuration's list.
  struct Source {
    std::filesystem::path path; ///< As it was given.
    DataFormat format;
    int64_t files;
    std::optional<double> weight; ///< All sources have one, or none has.
    Tokens tokens;                ///< Those that belong to this set.
  };
  std::vector<Source> sources;
  /// Whether it is for evaluation, in which a blend must take no sample twice.
  bool heldOut = false;
  std::string cut; ///< Which part of the sources it is, such as "the last 10%"; empty for all.

  bool isBlend() const { return sources.size() > 1 && sources[0].weight; }
  /// The runs that are cut into samples: each source of a blend, or else all of them joined.
  std::vector<Tokens> strands() const;
  /// Each strand's weight, as a fraction of them all.
  std::vector<double> shares() const;

  int64_t tokenCount() const;
  /// Those of all strands, which make an epoch.
  int64_t sampleCount(int64_t sequence) const;

  /// Sixteen hexadecimal digits from the shares, the bounds within each file, and about 2^22 ids
  /// spread over all files. Paths and formats do not enter. Checkpoints store it, so its
  /// definition must not change.
  std::string fingerprint() const;

  /// That fingerprint is of a sample. This one, "SIZES-BYTES", is of all that can be read quickly:
  /// the tokens of every text, and the token files if they have up to 256 MiB together. The second
  /// half compares only between equal first halves, which converting a file's format changes.
  std::string wholeFingerprint() const;
};

} // namespace gptc
