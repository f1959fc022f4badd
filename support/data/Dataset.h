// The tokens of one of a run's sets: training, validation or test.
#pragma once

#include "support/data/DataFiles.h"
#include "support/data/Strand.h"

#include <set>

namespace gptc {

/// What the preparation of a set's conversations found.
struct ConversationNotes {
  int64_t truncated = 0, dropped = 0;   ///< The records that were too long.
  std::set<int32_t> endTokens;          ///< The tokens that end the trained turns.
  std::string chatTemplate;             ///< The text of the template that rendered them.
  std::vector<std::string> losses = {}; ///< For some files, what that template left out.
};

/// Copies share the files.
struct Dataset {
  /// An entry of the configuration's list.
  struct Source {
    std::filesystem::path path; ///< As given in the configuration.
    DataFormat format;
    int64_t files;
    std::optional<double> weight; ///< Either all sources have a weight or none.
    Strand content;               ///< The part of the source that belongs to this set.
  };
  std::vector<Source> sources;
  /// What samples are taken from: one for each source in a blend, or else all sources joined.
  std::vector<Strand> strands;
  SampleRules rules;
  ConversationNotes notes;
  /// Whether the set is for evaluation, where a blend must not draw a sample twice.
  bool heldOut = false;
  bool holdsPairs = false; ///< Whether each record, and each sample, is a preference pair.
  std::string cut; ///< The part of each source that is used, such as "the last 10%"; empty for all.

  bool isBlend() const { return sources.size() > 1 && sources[0].weight; }
  bool isChat() const { return sources.front().format == DataFormat::Conversations; }
  /// Makes `strands` from `sources`. Conversations must fit in `sequence` tokens.
  void join(int64_t sequence, bool pack);
  /// Each strand's weight, normalized to sum to 1.
  std::vector<double> shares() const;

  int64_t tokenCount() const;
  /// The number of samples in all strands, which is one epoch.
  int64_t sampleCount(int64_t sequence) const;

  int64_t recordCount() const;
  /// The share of the samples' tokens that are padding. For conversations.
  double padding(int64_t sequence) const;

  /// A hash, in sixteen hexadecimal digits, of the shares, the bounds within each file, and about
  /// 2^22 ids sampled across all files. Paths and formats do not affect it. Checkpoints store it,
  /// so its definition must not change.
  std::string fingerprint() const;

  /// Unlike `fingerprint`, which samples, this hashes all that is quick to read: the tokens of
  /// every text, and the token files if they total at most 256 MiB. The result is "SIZES-BYTES".
  /// BYTES is comparable only if SIZES is equal, and converting a file to another format changes
  /// SIZES.
  std::string wholeFingerprint() const;
};

} // namespace gptc
