// Which tokenizer a configuration means, and the vocabulary that follows from it.
#pragma once

#include "support/Config.h"
#include "support/text/Tokenizer.h"

#include <optional>

namespace gptc {

/// `data.tokenizer`, else `model.from`'s, else `char` if there is text. A `char` alphabet is the
/// one saved with `model.from`, else that of the training and validation texts. Token files alone
/// need no tokenizer. Throws `InputError`.
std::optional<Tokenizer> chooseTokenizer(const Config &config);

/// Sets `model.vocab_size` to the tokenizer's size, unless it has a value. Throws `InputError`.
void resolveVocabulary(Config &config);

} // namespace gptc
