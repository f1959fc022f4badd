// Normalizes the stretches between characters that normalization leaves alone.
#include "support/text/bpe/Nfc.h"

#include "support/text/Utf8.h"

#include <cstdlib>
#include <memory>
#include <utf8proc.h>

namespace gptc::bpe {

/// Whether a character never changes, moves, or joins the one before it. U+11A7 is here because
/// utf8proc 2.8 drops it after a Hangul syllable.
static bool isSettled(char32_t point) {
  return point < 0x300 || (point >= 0x4E00 && point < 0xA000) || point == 0x11A7;
}

static void appendNormalized(std::string_view text, std::string &result) {
  utf8proc_uint8_t *bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t *>(text.data()), std::ssize(text),
                   &bytes, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, decltype(&std::free)> owner(bytes, std::free);
  if (size < 0)
    throw std::bad_alloc();
  result.append(reinterpret_cast<const char *>(bytes), size);
}

std::string toNfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  size_t done = 0, start = 0; // `start` is the last settled character, which others may join.
  bool unsettled = false;
  for (std::string_view rest = text;;) {
    const size_t at = text.size() - rest.size();
    if (!rest.empty() && !isSettled(takeCodePoint(rest))) {
      unsettled = true;
      continue;
    }
    if (unsettled) {
      result += text.substr(done, start - done);
      appendNormalized(text.substr(start, at - start), result);
      done = at;
    }
    if (at == text.size())
      return result.append(text.substr(done));
    start = at;
    unsettled = false;
  }
}

} // namespace gptc::bpe
