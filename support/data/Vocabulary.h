// Which tokenizer a configuration means, and the vocabulary that follows from it.
#pragma once

#include "support/Config.h"
#include "support/data/DataFiles.h"
#include "support/data/NanoGptMeta.h"
#include "support/text/TextFiles.h"

#include <optional>

namespace gptc {

// All of these throw `InputError`.

TextOptions textOptions(const Config &config);

/// From nanoGPT's meta.pkl, or from the alphabet that `gptc tokenize` leaves.
std::optional<StatedVocabulary> vocabularyBeside(const DataFiles &files);

/// The first of: `data.tokenizer`, unless that is `char`; `model.from`'s; the one beside the token
/// files; `saved`, which is a resumed run's own; the characters of all the texts. Token files alone
/// need none, so for them a tokenizer of `model.from` that gptc cannot read is passed over.
std::optional<Tokenizer> chooseTokenizer(const Config &config,
                                         const std::optional<Tokenizer> &saved = {});

/// Unless `model.vocab_size` has a value, sets it to the size of the tokenizer or of meta.pkl.
void resolveVocabulary(Config &config, const std::optional<Tokenizer> &saved = {});

} // namespace gptc
