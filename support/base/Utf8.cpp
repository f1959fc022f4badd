#include "support/base/Utf8.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <iterator>
#include <utf8.h>

namespace gptc {

std::string TextLocation::name() const {
  return line ? strFormat("{}:{}", origin, line) : std::string(origin);
}

char32_t takeCodePoint(std::string_view &text) {
  try {
    const char *next = text.data();
    const char32_t point = utf8::next(next, text.data() + text.size());
    text.remove_prefix(next - text.data());
    return point;
  } catch (const utf8::exception &) {
    return codePoints;
  }
}

size_t previousCodePoint(std::string_view text, size_t end) {
  size_t start = end - 1;
  while (start > 0 && end - start < 4 && isContinuation(text[start]))
    --start;
  return start;
}

std::string toUtf8(char32_t point) {
  std::string text;
  utf8::unchecked::append(point, std::back_inserter(text));
  return text;
}

size_t validUtf8Bytes(std::string_view text) {
  return utf8::find_invalid(text.begin(), text.end()) - text.begin();
}

void requireUtf8(std::string_view text, const TextLocation &location) {
  if (const size_t valid = validUtf8Bytes(text); valid < text.size())
    throw InputError(strFormat(
        "{}: invalid UTF-8 at byte {}; convert the text to UTF-8, or use the byte tokenizer",
        location.name(), location.offset + valid));
}

std::string repairUtf8(std::string_view text) {
  // Older versions of utfcpp throw if the text ends inside a sequence, so a space is added.
  std::string repaired = utf8::replace_invalid(std::string(text) + ' ');
  repaired.pop_back();
  return repaired;
}

bool startsAsUtf16(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

std::string_view skipByteOrderMark(std::string_view text, const std::string &origin) {
  using namespace std::string_view_literals;
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv))
    throw InputError(strFormat("{}: the text is UTF-32; save it as UTF-8", origin));
  if (startsAsUtf16(text))
    throw InputError(strFormat("{}: the text is UTF-16; save it as UTF-8", origin));
  return text.substr(text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
}

} // namespace gptc
