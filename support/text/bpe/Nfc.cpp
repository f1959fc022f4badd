// Normalizes the stretches between characters that normalization leaves alone.
#include "support/text/bpe/Nfc.h"

#include "support/base/Utf8.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utf8proc.h>

namespace gptc::bpe {

/// The tokenizers library normalizes by Unicode 9, so it does not reorder these newer marks, and
/// nothing composes or reorders across them.
static bool isTooRecent(char32_t point) {
  static constexpr std::pair<char32_t, char32_t> ranges[] = {
      {0x7FD, 0x7FD},     {0x898, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
      {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x1715, 0x1715},
      {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x10D24, 0x10D27},
      {0x10EAB, 0x10EAC}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
      {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x11839, 0x1183A},
      {0x11930, 0x11930}, {0x11938, 0x11938}, {0x1193D, 0x1193E}, {0x11943, 0x11943},
      {0x119E0, 0x119E0}, {0x11A34, 0x11A34}, {0x11A47, 0x11A47}, {0x11A99, 0x11A99},
      {0x11D42, 0x11D42}, {0x11D44, 0x11D45}, {0x11D97, 0x11D97}, {0x11F41, 0x11F42},
      {0x16FF0, 0x16FF1}, {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE},
      {0x1E2EC, 0x1E2EF}, {0x1E4EC, 0x1E4EF}};
  const auto *range =
      std::ranges::lower_bound(ranges, point, {}, &std::pair<char32_t, char32_t>::second);
  return range != std::end(ranges) && range->first <= point;
}

/// Whether NFC never changes or reorders a character, nor composes it with the preceding one.
/// U+11A7 is included because utf8proc 2.8 drops it after a Hangul syllable.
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
  // A stretch to normalize includes the settled character before it, with which marks may compose.
  size_t done = 0, start = 0;
  bool unsettled = false;
  for (std::string_view rest = text;;) {
    const size_t at = text.size() - rest.size();
    const char32_t point = rest.empty() ? 0 : takeCodePoint(rest);
    const bool settled = isSettled(point);
    if (!settled && !isTooRecent(point)) {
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
    start = settled ? at : text.size() - rest.size();
    unsettled = false;
  }
}

} // namespace gptc::bpe
