// The per-token inputs that a program can receive for a sample. A graph requests them by name.
#pragma once

#include "support/contract/Manifest.h"

#include <span>

namespace gptc {

/// One sequence of T tokens, with a value for each of them in every input.
struct Sample {
  static constexpr int32_t noTarget = -1, noAnswer = -1;

  explicit Sample(int64_t sequence)
      : tokens(sequence + 1), targets(sequence), documentStarts(sequence), answers(sequence),
        references(sequence) {}

  int64_t sequence() const { return std::ssize(targets); }
  /// Makes padding of the tokens from `first` on.
  void padFrom(int64_t first, bool masksDocuments);

  std::vector<int32_t> tokens; ///< Has room for one more, which is the last token's target.
  std::vector<int32_t> targets;
  /// The index of the first token of each token's document. All 0 without `data.mask_documents`.
  std::vector<int32_t> documentStarts;
  /// For preference pairs: 2k in the chosen document of the sequence's pair k, and 2k + 1 in the
  /// rejected one.
  std::vector<int32_t> answers;
  /// The bits of floats. The first token of each of those documents has its answer's
  /// log-probability under the reference model, and every other token 0.
  std::vector<int32_t> references;
};

struct BatchInput {
  const char *name;
  int32_t padding; ///< Fills the rows of a micro-batch that hold no sample.
  std::vector<int32_t> Sample::*member;
  bool ofPairs = false; ///< Only an objective over preference pairs takes it.

  std::span<const int32_t> of(const Sample &sample) const {
    return std::span(sample.*member).first(sample.sequence());
  }
};

inline constexpr const char *answersInput = "answers", *referencesInput = "references";

std::span<const BatchInput> batchInputs();
/// Null if there is none of that name.
const BatchInput *findBatchInput(std::string_view name);

/// A state of the program, and the batch input that fills it.
struct BoundInput {
  const BatchInput *input;
  const StateInfo *state;
};

/// The states whose names start with `prefix`: `states::batchPrefix` or `states::promptPrefix`.
std::vector<BoundInput> bindInputs(const Manifest &manifest, std::string_view prefix);

} // namespace gptc
