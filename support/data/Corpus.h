// The tokens that a run trains, validates and is tested on.
#pragma once

#include "support/config/Config.h"
#include "support/data/Dataset.h"
#include "support/data/Selection.h"
#include "support/text/VocabularyStamp.h"

#include <optional>

namespace gptc {

struct Corpus {
  std::optional<Tokenizer> tokenizer;
  std::optional<VocabularyStamp> stamp;    ///< The token files' stamp, if there is no tokenizer.
  Dataset train;                           ///< Each of its strands holds at least one sample.
  std::optional<Dataset> validation, test; ///< Each holds at least one sample.

  /// Needs `data.train` and `model.vocab_size`. `run` is as for `selectData`, and `saved` as for
  /// `chooseTokenizer`. Throws `InputError`.
  static Corpus load(const Config &config, const std::filesystem::path &run = {},
                     const std::optional<Tokenizer> &saved = {});

  /// Joins the fingerprints of the training, validation and test sets.
  std::string fingerprint() const;
};

/// Opens all of the prepared `entries` for evaluation. Token files must match the model's
/// `tokenizer` or, without one, its `stamp`. Throws `InputError`, also if the sources hold no
/// sample.
Dataset openDataset(std::span<const DataEntry> entries, const Config &config,
                    const std::optional<Tokenizer> &tokenizer,
                    const std::optional<VocabularyStamp> &stamp = {});

} // namespace gptc
