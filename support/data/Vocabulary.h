// Which tokenizer a configuration means, and the vocabulary that follows from it.
#pragma once

#include "support/data/NanoGptMeta.h"
#include "support/data/Selection.h"
#include "support/text/TextFiles.h"
#include "support/text/VocabularyStamp.h"

#include <optional>

namespace gptc {

// All functions in this header throw `InputError`.

TextOptions textOptions(const Config &config);

/// The vocabulary declared beside `files`: by nanoGPT's meta.pkl, or by the alphabet file that
/// `gptc tokenize` writes.
std::optional<StatedVocabulary> vocabularyBeside(const DataFiles &files);

/// Refuses token files that `gptc tokenize` made with a tokenizer other than `tokenizer`. Without a
/// tokenizer, their stamps must match `accepted` and each other. Returns the stamp that they share.
std::optional<VocabularyStamp> requireSameTokenizer(std::span<const DataEntry> entries,
                                                    const std::optional<Tokenizer> &tokenizer,
                                                    std::optional<VocabularyStamp> accepted = {});
/// Applies `requireSameTokenizer` to a run's three sets and the stamp of its `model.from`. Returns
/// no stamp if there is a tokenizer.
std::optional<VocabularyStamp> checkTokenFiles(const Config &config, const DataSelection &data,
                                               const std::optional<Tokenizer> &tokenizer);

/// Returns the first available of: `data.tokenizer`, unless it is `char`; the tokenizer of
/// `model.from`; the tokenizer beside the token files; `saved`, a resumed run's tokenizer; for
/// random weights, a char tokenizer built from all the texts. If the data is only token files, no
/// tokenizer is needed, so that of `model.from` may be of an unsupported kind.
std::optional<Tokenizer> chooseTokenizer(const Config &config, const DataSelection &data,
                                         const std::optional<Tokenizer> &saved = {});

/// Unless `model.vocab_size` has a value, sets it to the size of the tokenizer or of meta.pkl.
void resolveVocabulary(Config &config, const std::filesystem::path &run = {},
                       const std::optional<Tokenizer> &saved = {});

} // namespace gptc
