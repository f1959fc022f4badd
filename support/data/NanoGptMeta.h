// nanoGPT's meta.pkl, which describes the vocabulary of the token files in its folder.
#pragma once

#include "support/text/Tokenizer.h"

namespace gptc {

/// What a file beside some tokens says about their ids.
struct StatedVocabulary {
  std::string origin;
  int64_t size;
  std::optional<Tokenizer> tokenizer;
};

/// Needs `vocab_size` or `itos`. There is a tokenizer if `itos` holds single characters in sorted
/// order, as nanoGPT's does. Throws `InputError`.
StatedVocabulary readNanoGptMeta(const std::filesystem::path &path);

} // namespace gptc
