// A stream of tokens, and how it is cut into samples.
#pragma once

#include "support/contract/BatchInputs.h"
#include "support/data/Tokens.h"

namespace gptc {

/// What decides a sample's targets and documents, besides its tokens.
struct SampleRules {
  std::optional<int32_t> ignoredToken = {};
  bool masksDocuments = false;
  std::optional<int32_t> documentEnd = {}; ///< Ends a document of a text, if documents are masked.
};

/// Either a text or conversations. With sequence length T, sample i of a text is tokens iT to iT+T
/// inclusive. A sample of conversations is a few whole records, and then padding.
/// A preference pair is one record of two documents, and a sample of its own.
struct Strand {
  /// In `trained`, marks the first token of a pair's rejected document.
  static constexpr int32_t startsRejected = 2;

  Tokens tokens;
  // The rest is empty for a text.
  Tokens trained = {};             ///< For each token, 1 if it is a target, and otherwise 0.
  std::vector<Range> records = {}; ///< In `tokens`. After `arrange`, in the order of the samples.
  std::vector<int64_t> firstRecords = {}; ///< Each sample's first record, then the record count.

  bool isChat() const { return trained.size() > 0; }
  /// The tokens that samples are made from, which leaves out the ends of truncated records.
  int64_t tokenCount() const;
  void append(const Strand &more);
  /// The number of places at which it can be cut: its records, or the tokens of a text.
  int64_t units() const { return isChat() ? std::ssize(records) : tokens.size(); }
  /// `range` counts those units. Comes before any record is truncated or arranged.
  Strand slice(Range range) const;
  /// Groups the records, which have at most `sequence` tokens each, into samples. The samples are
  /// in the order of their first records.
  void arrange(int64_t sequence, bool pack);

  int64_t sampleCount(int64_t sequence) const;
  /// The number of samples whose first token comes before token `end`.
  int64_t samplesStartingBefore(int64_t end, int64_t sequence) const;

  struct Place {
    int64_t sample;
    int64_t shift = 0; ///< Moves a text's sample this many tokens on, as far as the text allows.
  };
  /// Allocates nothing.
  void read(Place place, const SampleRules &rules, Sample &sample) const;
  /// Makes a sample of these records. Allocates nothing.
  void read(std::span<const Range> chosen, const SampleRules &rules, Sample &sample) const;
  /// Starts reading a sample from the disk. Allocates nothing.
  void fetch(Place place, int64_t sequence) const;

  /// Like `Tokens::addTo`. For conversations, also hashes the targets and the samples' records.
  void addTo(Digest &digest, int64_t thinning) const;

private:
  std::span<const Range> recordsOf(int64_t sample) const;
  Range windowOf(Place place, int64_t sequence) const;
};

} // namespace gptc
