// The `byte` and `char` tokenizers, and the UTF-8 that the second needs.
#include "support/text/Tokenizer.h"

#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <cstdio>

namespace gptc {

namespace {

constexpr char32_t codePoints = 0x110000;

/// Takes one code point off the front of `text`, or returns `codePoints` if it is malformed.
char32_t takeCodePoint(std::string_view &text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (length > text.size() || (length > 1 && (lead < 0xC0 || lead > 0xF4)))
    return codePoints;
  char32_t point = length == 1 ? lead : lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80)
      return codePoints;
    point = point << 6 | (text[i] & 0x3F);
  }
  constexpr char32_t shortest[] = {0, 0, 0x80, 0x800, 0x10000};
  if (point < shortest[length] || (point >= 0xD800 && point < 0xE000))
    return codePoints;
  text.remove_prefix(length);
  return point;
}

/// Calls `visit(codePoint, byteOffset)`. A leading byte-order mark is not part of the text.
template <typename Visit>
void forEachCodePoint(std::string_view text, const std::string &origin, Visit visit) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw InputError(concat(origin, ": the text is UTF-16; save it as UTF-8"));
  for (std::string_view rest = text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
       !rest.empty();) {
    const size_t offset = text.size() - rest.size();
    const char32_t point = takeCodePoint(rest);
    if (point >= codePoints)
      throw InputError(concat(origin, ": invalid UTF-8 at byte ", offset,
                              "; convert the text, or set 'data.tokenizer' to \"byte\""));
    if (point == 0)
      throw InputError(
          concat(origin, ": byte ", offset, " is zero, so this is not UTF-8 text; end",
                 " a token file's name with .bin, or set 'data.tokenizer' to \"byte\""));
    visit(point, offset);
  }
}

std::string toUtf8(char32_t point) {
  if (point < 0x80)
    return {static_cast<char>(point)};
  const int length = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  std::string text(length, '\0');
  for (int i = length - 1; i > 0; --i, point >>= 6)
    text[i] = static_cast<char>(0x80 | (point & 0x3F));
  text[0] = static_cast<char>(0xFF00 >> length | point);
  return text;
}

std::string describe(char32_t point) {
  char code[16];
  std::snprintf(code, sizeof code, "U+%04X", static_cast<unsigned>(point));
  const bool control = point < 0x20 || (point >= 0x7F && point < 0xA0);
  return control ? code : concat("'", toUtf8(point), "' (", code, ")");
}

} // namespace

void collectCharacters(std::string_view text, const std::string &origin,
                       std::set<char32_t> &alphabet) {
  std::vector<bool> seen(codePoints);
  forEachCodePoint(text, origin, [&](char32_t point, size_t) {
    if (!seen[point]) {
      seen[point] = true;
      alphabet.insert(point);
    }
  });
  if (text.empty() || alphabet.empty())
    throw InputError(concat(origin, ": the text is empty"));
}

Tokenizer Tokenizer::characters(const std::set<char32_t> &alphabet) {
  if (alphabet.size() > 65536)
    throw InputError(
        concat("the text has ", formatCount(std::ssize(alphabet)), " different",
               " characters, and the limit is 65,536; set 'data.tokenizer' to \"byte\""));
  Tokenizer tokenizer;
  tokenizer.alphabet.assign(alphabet.begin(), alphabet.end());
  return tokenizer;
}

std::vector<uint16_t> Tokenizer::encode(std::string_view text, const std::string &origin) const {
  std::vector<uint16_t> tokens;
  tokens.reserve(text.size());
  if (alphabet.empty()) {
    for (const char byte : text)
      tokens.push_back(static_cast<unsigned char>(byte));
    return tokens;
  }
  std::vector<int32_t> ids(alphabet.back() + 1, -1);
  for (size_t id = 0; id < alphabet.size(); ++id)
    ids[alphabet[id]] = static_cast<int32_t>(id);
  forEachCodePoint(text, origin, [&](char32_t point, size_t offset) {
    if (point >= ids.size() || ids[point] < 0)
      throw InputError(concat(origin, ": the character ", describe(point), " at byte ", offset,
                              " is not in the model's alphabet; remove it"));
    tokens.push_back(static_cast<uint16_t>(ids[point]));
  });
  return tokens;
}

std::string Tokenizer::decode(int64_t token) const {
  return alphabet.empty() ? std::string(1, static_cast<char>(token)) : toUtf8(alphabet.at(token));
}

} // namespace gptc
