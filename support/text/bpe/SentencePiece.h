// The conventions of SentencePiece's BPE, which merges code points and writes a space as U+2581.
#pragma once

#include "support/base/Utf8.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gptc::bpe {

class Node;

constexpr std::string_view spaceMark = "\u2581";
constexpr char32_t spaceMarkPoint = 0x2581;

/// `text` with a space for each `spaceMark`.
std::string withSpaces(std::string_view text);

/// `takeCodePoint` for a valid text that is not empty, which is faster on ASCII.
inline char32_t takeValidCodePoint(std::string_view &text) {
  const auto first = static_cast<unsigned char>(text.front());
  if (first >= 128)
    return takeCodePoint(text);
  text.remove_prefix(1);
  return first;
}

/// Merging cannot tell a space from its mark, so everything after normalization works on spaces.
struct SentencePiece {
  /// Which stretches between added tokens `Metaspace` starts with a space, if they have none.
  enum class Scheme { Never, First, Always };

  /// Returns nothing if the `tokenizer.json` at `root` marks no spaces. Throws `InputError`.
  static std::optional<SentencePiece> read(const Node &root);

  /// What the normalizer makes of `text`, which `startsStretch` unless it follows a cut.
  std::string normalize(std::string_view text, bool startsStretch = true) const;
  int32_t idOf(char32_t point) const {
    return point < idOfCharacter.size() ? idOfCharacter[point] : -1;
  }

  bool prepends = false; ///< The normalizer starts each stretch with a mark, even before a space.
  bool replaces = false; ///< The normalizer marks spaces, so normalized added tokens see the marks.
  Scheme scheme = Scheme::Never;
  bool splitsAtSpaces = false;
  bool stripsFirstSpace = false;      ///< In decoding.
  std::vector<int32_t> idOfCharacter; ///< -1 for a code point that the vocabulary lacks.
};

} // namespace gptc::bpe
