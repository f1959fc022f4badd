// Which tokenizer a configuration means, and the vocabulary that follows from it.
#pragma once

#include "support/data/NanoGptMeta.h"
#include "support/data/Selection.h"
#include "support/text/TextFiles.h"
#include "support/text/VocabularyStamp.h"

#include <optional>

namespace gptc {

// All of these throw `InputError`.

TextOptions textOptions(const Config &config);

/// From nanoGPT's meta.pkl, or from the alphabet that `gptc tokenize` leaves.
std::optional<StatedVocabulary> vocabularyBeside(const DataFiles &files);

/// Refuses token files that `gptc tokenize` made with another tokenizer than this one. Without one,
/// they must agree with `accepted` and with each other. Returns the stamp that they share.
std::optional<VocabularyStamp> requireSameTokenizer(std::span<const DataEntry> entries,
                                                    const std::optional<Tokenizer> &tokenizer,
                                                    std::optional<VocabularyStamp> accepted = {});
/// The same for a run's three sets and its `model.from`. Returns no stamp if there is a tokenizer.
std::optional<VocabularyStamp> checkTokenFiles(const Config &config, const DataSelection &data,
                                               const std::optional<Tokenizer> &tokenizer);

/// The first of: `data.tokenizer`, unless that is `char`; `model.from`'s; the one beside the token
/// files; `saved`, which is a resumed run's own; for random weights, the characters of all the
/// texts. Token files alone need none, so for them `model.from`'s may be of a kind that gptc lacks.
std::optional<Tokenizer> chooseTokenizer(const Config &config, const DataSelection &data,
                                         const std::optional<Tokenizer> &saved = {});

/// Unless `model.vocab_size` has a value, sets it to the size of the tokenizer or of meta.pkl.
void resolveVocabulary(Config &config, const std::filesystem::path &run = {},
                       const std::optional<Tokenizer> &saved = {});

} // namespace gptc
