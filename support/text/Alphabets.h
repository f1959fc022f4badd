// The tokenizers that take a byte or a code point at a time.
#pragma once

#include "support/text/Codec.h"

#include <set>

namespace gptc {

std::shared_ptr<const Codec> makeByteCodec();
std::shared_ptr<const Codec> makeCharacterCodec(const std::set<char32_t> &alphabet);

/// Gathers the distinct code points of many texts.
class AlphabetBuilder {
public:
  /// Throws `InputError` for invalid UTF-8 or a zero byte.
  void add(std::string_view text, const TextLocation &location);
  const std::set<char32_t> &alphabet() const { return found; }
  /// The alphabet in order, as UTF-8.
  std::string text() const;

private:
  std::vector<bool> seen = std::vector<bool>(codePoints);
  std::set<char32_t> found;
};

/// `Codec::lastCut` for characters.
size_t lastCharacterStart(std::string_view text, size_t from);

} // namespace gptc
