// UTF-8 decoding and validation, and text locations for error messages.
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
  int64_t line = 0; ///< Nonzero for a JSON Lines document; `offset` is then relative to it.

  /// "a.txt", or "a.jsonl:7".
  std::string name() const;
};

inline bool isContinuation(char byte) { return (byte & 0xC0) == 0x80; }

/// Takes one code point off the front of `text`, or returns `codePoints` if it is malformed.
char32_t takeCodePoint(std::string_view &text);
/// Returns the start of the code point that ends at `end`, which must be above 0.
size_t previousCodePoint(std::string_view text, size_t end);
std::string toUtf8(char32_t point);

/// The length of the longest prefix of `text` that is valid UTF-8.
size_t validUtf8Bytes(std::string_view text);
/// Replaces each malformed sequence with U+FFFD.
std::string repairUtf8(std::string_view text);
/// Whether `text` starts with a UTF-16 byte-order mark.
bool startsAsUtf16(std::string_view text);

/// Throws `InputError`, with the offset of the first malformed byte, unless `text` is valid UTF-8.
void requireUtf8(std::string_view text, const TextLocation &location);
/// Strips a UTF-8 byte-order mark. Throws `InputError` for a UTF-16 or UTF-32 byte-order mark.
std::string_view skipByteOrderMark(std::string_view text, const std::string &origin);

} // namespace gptc
