// Printable Latin-1 bytes map to themselves, and the other 68 bytes to code points from U+0100 up.
#include "support/text/ByteLevel.h"

#include "support/base/Utf8.h"

#include <array>

namespace gptc {

namespace {

struct Tables {
  std::array<char32_t, 256> points{};
  std::array<int, 256 + 68> bytes{};
};

constexpr Tables tables = [] {
  Tables result;
  result.bytes.fill(-1);
  char32_t next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    result.points[byte] = printable ? byte : next++;
    result.bytes[result.points[byte]] = byte;
  }
  return result;
}();

} // namespace

std::string spellByte(unsigned char byte) { return toUtf8(tables.points[byte]); }

std::optional<std::string> bytesSpelledBy(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const char32_t point = takeCodePoint(spelling);
    if (point >= tables.bytes.size() || tables.bytes[point] < 0)
      return std::nullopt;
    bytes += static_cast<char>(tables.bytes[point]);
  }
  return bytes;
}

} // namespace gptc
