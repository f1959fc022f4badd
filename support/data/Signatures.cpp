#include "support/data/Signatures.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Utf8.h"
#include "support/data/RandomAccessFile.h"
#include "support/text/ForeignFormats.h"

#include <algorithm>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Only the first page is examined, since a corpus may have thousands of files.
constexpr size_t headBytes = 4096;

/// Whether `head` is UTF-8 without control characters. Its last character may be truncated.
bool isText(std::string_view head) {
  const auto isControl = [](uint8_t byte) { return byte < '\t' || (byte > '\r' && byte < ' '); };
  constexpr size_t longestCharacter = 4;
  return head.size() - validUtf8Bytes(head) < longestCharacter &&
         std::ranges::none_of(head, isControl);
}

/// The largest 16-bit word at even indices, and the largest at odd indices.
std::pair<int, int> largestHalves(std::string_view head) {
  int largest[2] = {};
  for (size_t i = 0; i < head.size() / 2; ++i)
    largest[i % 2] = std::max<int>(largest[i % 2], numberAt<uint16_t>(head, 2 * i));
  return {largest[0], largest[1]};
}

} // namespace

void refuseUnlessBareIds(const fs::path &path, std::string_view bytes) {
  const std::string_view head = bytes.substr(0, headBytes);
  if (head.size() < 32)
    return;
  if (isText(head) || (startsAsUtf16(head) && std::ranges::count(head, '\0') * 3 > ssize(head)))
    throw InputError(strFormat("{}: expected uint16 tokens, but the file seems to be text; give it "
                               "another name than .bin, or run gptc tokenize on it",
                               path));
  // Wider ids have upper halves that are tiny compared with their lower halves. Floats and
  // big-endian ids have lower halves of zero. A few ids among padding are too little evidence for
  // either.
  const auto [low, high] = largestHalves(head);
  if (head.size() >= 64 && ssize(head) - std::ranges::count(head, '\0') >= 8 &&
      ((high < 16 && low >= std::max(2, 16 * high)) || (low == 0 && high >= 256)))
    throw InputError(
        strFormat("{}: expected uint16 tokens, but the file seems to hold 32-bit or 64-bit ones; "
                  "if it is Megatron's, put its .idx file beside it; otherwise {}",
                  path, idsAdvice));
}

void refuseBareIds(const fs::path &path, std::string_view bytes) {
  const std::string_view head = bytes.substr(0, headBytes);
  if (head.size() < 64 || startsAsUtf16(head) || head.find('\0') == std::string_view::npos)
    return;
  // Common tokens have small ids, so the upper bytes are smaller than the lower ones. A short
  // file must show that more clearly.
  int64_t sums[2] = {};
  for (size_t i = 0; i < head.size(); ++i)
    sums[i % 2] += static_cast<uint8_t>(head[i]);
  if (head.size() == headBytes ? 8 * sums[1] < 7 * sums[0] : 2 * sums[1] < sums[0])
    throw InputError(
        strFormat("{}: expected text, but the file seems to hold token ids, or UTF-16 without a "
                  "byte-order mark; name a file of uint16 ids .bin, and save a text as UTF-8",
                  path));
}

} // namespace gptc
