// Chooses the next token from a model's logits, as transformers' `generate` does.
#pragma once

#include "runtime/app/Generator.h"
#include "support/run/Decoding.h"

namespace gptc {

/// Applies the repetition penalty, the temperature, top-k, top-p and min-p, in that order, and then
/// draws with a number that is uniform on [0, 1). Ties keep the lowest ids. Changes `logits`.
int32_t chooseToken(std::span<float> logits, std::span<const int32_t> context,
                    const Decoding &decoding, double uniformDraw);

/// Every rank has a `TokenChooser`, makes the same calls on it, and gets the same tokens.
class TokenChooser {
public:
  /// Loads the model, and says what it ignores of its settings. Throws `InputError`.
  TokenChooser(Executor &executor, const Config &config, const SavedModel &model,
               const std::optional<Tokenizer> &tokenizer, Decoding decoding);

  /// Appends a token to `context`. Returns false instead if the model has ended its text. Throws
  /// `RunError`.
  bool extend(std::vector<int32_t> &context);

private:
  Job &job;
  Generator generator;
  const Decoding decoding;
  int64_t choices; ///< The ids below this may be drawn.
  uint64_t draws = 0;
};

} // namespace gptc
