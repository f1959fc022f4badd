// Text to token ids and back, a byte or a Unicode code point at a time.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

/// Adds the code points of UTF-8 `text` to `alphabet`. Throws `InputError`, naming `origin`.
void collectCharacters(std::string_view text, const std::string &origin,
                       std::set<char32_t> &alphabet);

class Tokenizer {
public:
  static Tokenizer bytes() { return {}; }
  /// Ids follow the order of the code points. Throws `InputError` if there are over 65,536.
  static Tokenizer characters(const std::set<char32_t> &alphabet);

  /// "byte" or "char", as in `data.tokenizer`.
  const char *kind() const { return alphabet.empty() ? "byte" : "char"; }
  int64_t size() const { return alphabet.empty() ? 256 : std::ssize(alphabet); }

  /// Throws `InputError`, naming `origin` and the offset, for what the alphabet lacks.
  std::vector<uint16_t> encode(std::string_view text, const std::string &origin) const;
  std::string decode(int64_t token) const;

private:
  Tokenizer() = default;

  std::vector<char32_t> alphabet; ///< Sorted; empty for bytes.
};

} // namespace gptc
