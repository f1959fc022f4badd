// What a token file from `gptc tokenize` says about the meanings of its ids.
#pragma once

#include "support/text/Tokenizer.h"

namespace gptc {

struct VocabularyStamp {
  /// The fingerprint under which a run without a tokenizer keeps that of its token files.
  static constexpr const char *runKey = "vocabulary";

  int64_t size;
  uint64_t digest; ///< Of each token's bytes. Token files store it, so its definition must stay.

  /// Of the tokenizer's first `size` tokens.
  static VocabularyStamp of(const Tokenizer &tokenizer, int64_t size);
  /// From the bytes of a file with llm.c's header; none if that has no stamp.
  static std::optional<VocabularyStamp> read(std::string_view bytes);
  /// Of what `print` gave.
  static std::optional<VocabularyStamp> parse(const std::string &text);
  /// For the header's note.
  std::string print() const;

  /// Tokens that were added after the stamped ones change no meaning.
  bool suits(const Tokenizer &tokenizer) const {
    return size > 0 && size <= tokenizer.size() && *this == of(tokenizer, size);
  }
  bool operator==(const VocabularyStamp &) const = default;
};

} // namespace gptc
