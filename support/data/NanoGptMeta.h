// nanoGPT's meta.pkl, which describes the vocabulary of the token files in its folder.
#pragma once

#include "support/text/Tokenizer.h"

namespace gptc {

/// The vocabulary that a metadata file beside the token files declares.
struct StatedVocabulary {
  std::string origin;
  int64_t size;
  std::optional<Tokenizer> tokenizer;
};

/// The file must have `vocab_size` or `itos`. The result has a tokenizer if `itos` holds single
/// characters in sorted order, as nanoGPT writes it. Throws `InputError`.
StatedVocabulary readNanoGptMeta(const std::filesystem::path &path);

} // namespace gptc
