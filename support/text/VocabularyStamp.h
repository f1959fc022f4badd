// Identifies the vocabulary with which `gptc tokenize` made a token file.
#pragma once

#include "support/text/Tokenizer.h"

namespace gptc {

struct VocabularyStamp {
  /// The key in a run's fingerprints that holds its token files' stamp, if it has no tokenizer.
  static constexpr const char *runKey = "vocabulary";

  int64_t size;
  /// A hash of each token's bytes. Token files store it, so its definition must not change.
  uint64_t digest;

  /// The stamp of the tokenizer's first `size` tokens.
  static VocabularyStamp of(const Tokenizer &tokenizer, int64_t size);
  /// Reads the stamp from the bytes of a file with llm.c's header. Nullopt if it has no stamp.
  static std::optional<VocabularyStamp> read(std::string_view bytes);
  /// Parses the output of `print`.
  static std::optional<VocabularyStamp> parse(const std::string &text);
  /// The stamp as text, for the note in a token file's header.
  std::string print() const;

  /// Whether `tokenizer` gives the stamped ids the same meanings. It may have more tokens after
  /// them.
  bool suits(const Tokenizer &tokenizer) const {
    return size > 0 && size <= tokenizer.size() && *this == of(tokenizer, size);
  }
  bool operator==(const VocabularyStamp &) const = default;
};

} // namespace gptc
