// Strict UTF-8: no overlong forms and no surrogates.
#include "support/base/Utf8.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

namespace gptc {

std::string TextLocation::name() const {
  return line ? strFormat("{}:{}", origin, line) : std::string(origin);
}

char32_t takeCodePoint(std::string_view &text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (length > text.size() || (length > 1 && (lead < 0xC0 || lead > 0xF4)))
    return codePoints;
  char32_t point = length == 1 ? lead : lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!isContinuation(text[i]))
      return codePoints;
    point = point << 6 | (text[i] & 0x3F);
  }
  static constexpr char32_t shortest[] = {0, 0, 0x80, 0x800, 0x10000};
  if (point < shortest[length] || (point >= 0xD800 && point < 0xE000) || point >= codePoints)
    return codePoints;
  text.remove_prefix(length);
  return point;
}

size_t previousCodePoint(std::string_view text, size_t end) {
  size_t start = end - 1;
  while (start > 0 && end - start < 4 && isContinuation(text[start]))
    --start;
  return start;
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

void requireUtf8(std::string_view text, const TextLocation &location) {
  for (std::string_view rest = text; !rest.empty();)
    if (takeCodePoint(rest) == codePoints)
      throw InputError(strFormat(
          "{}: invalid UTF-8 at byte {}; convert the text to UTF-8, or use the byte tokenizer",
          location.name(), location.offset + (text.size() - rest.size())));
}

std::string_view skipByteOrderMark(std::string_view text, const std::string &origin) {
  using namespace std::string_view_literals;
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv))
    throw InputError(strFormat("{}: the text is UTF-32; save it as UTF-8", origin));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw InputError(strFormat("{}: the text is UTF-16; save it as UTF-8", origin));
  return text.substr(text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
}

} // namespace gptc
