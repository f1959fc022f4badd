// The tokens that a run trains and validates on.
#pragma once

#include "support/Config.h"
#include "support/data/Tokens.h"

#include <optional>

namespace gptc {

struct Corpus {
  std::optional<Tokenizer> tokenizer;
  Tokens train;                     ///< Holds at least one sample.
  std::optional<Tokens> validation; ///< The same; none if there is nothing to evaluate.

  /// Needs `data.train` and `model.vocab_size`. Throws `InputError`.
  static Corpus load(const Config &config);

  /// Differs, but for rare chance, between corpora that differ in length or in their leading ids.
  std::string fingerprint() const;
};

} // namespace gptc
