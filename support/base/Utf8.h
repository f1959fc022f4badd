// Code points, and where in a text a fault is.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gptc {

constexpr char32_t codePoints = 0x110000;
constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";

/// Where a stretch of text starts, for messages.
struct TextLocation {
  std::string_view origin;
  int64_t offset = 0;
  int64_t line = 0; ///< For a document of JSON Lines, within which offsets then count.

  /// "a.txt", or "a.jsonl:7".
  std::string name() const;
};

inline bool isContinuation(char byte) { return (byte & 0xC0) == 0x80; }

/// Takes one code point off the front of `text`, or returns `codePoints` if it is malformed.
char32_t takeCodePoint(std::string_view &text);
/// Where the code point that ends at `end` starts. `end` is above 0.
size_t previousCodePoint(std::string_view text, size_t end);
std::string toUtf8(char32_t point);

/// The length of the longest start of `text` that is well formed.
size_t validUtf8Bytes(std::string_view text);
/// Whether it starts with a byte-order mark of UTF-16.
bool startsAsUtf16(std::string_view text);

/// Throws `InputError`, with the offset of the first malformed byte.
void requireUtf8(std::string_view text, const TextLocation &location);
/// Drops the mark of UTF-8. Throws `InputError` for that of UTF-16 or UTF-32.
std::string_view skipByteOrderMark(std::string_view text, const std::string &origin);

} // namespace gptc
