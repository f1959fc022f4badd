// 256 int32: a magic number, a version, the count of tokens, then bytes that llm.c leaves unused.
#include "support/data/LlmcHeader.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/RandomAccessFile.h"

namespace gptc {

namespace fs = std::filesystem;

namespace {

constexpr int64_t headerBytes = 1024;
/// If the token count overflows the third int32, gptc writes 0 there and an int64 at this offset.
constexpr size_t longCountOffset = 16;

struct Kind {
  uint32_t magic;
  int32_t version;
  IdType type;
};
constexpr Kind kinds[] = {{20240520, 1, IdType::UInt16}, {20240801, 7, IdType::UInt32}};

IdLayout readLayout(const fs::path &path, std::string_view bytes, const Kind &kind) {
  if (ssize(bytes) < headerBytes)
    throw InputError(strFormat(
        "{} is truncated: llm.c's header takes 1,024 bytes, and the file has {}; copy it again",
        path, bytes.size()));
  if (const auto version = numberAt<int32_t>(bytes, 4); version != kind.version)
    throw InputError(strFormat("{}: llm.c's magic number {} goes with version {}, but offset 4 has "
                               "{}; write the file again with a matching pair",
                               path, kind.magic, kind.version, version));
  int64_t count = numberAt<int32_t>(bytes, 8);
  if (count == 0)
    count = numberAt<int64_t>(bytes, longCountOffset);
  const int64_t width = widthOf(kind.type), rest = ssize(bytes) - headerBytes;
  if (count != rest / width || rest % width != 0)
    throw InputError(strFormat(
        "{}: llm.c's header counts {} tokens of {} bytes at offset 8, but {} bytes follow it; {}",
        path, count, width, rest,
        count > rest / width ? "the file is truncated, so copy it again"
                             : "write the file again, with one header"));
  return {kind.type, headerBytes, count};
}

/// Whether the file, whatever its magic number, is shaped like one of llm.c's.
bool hasOtherHeader(std::string_view bytes) {
  if (ssize(bytes) < headerBytes || bytes.substr(0, headerBytes).find_last_not_of('\0') + 1 > 128)
    return false;
  const int64_t magic = numberAt<int32_t>(bytes, 0), count = numberAt<int32_t>(bytes, 8);
  const int64_t rest = ssize(bytes) - headerBytes;
  const bool isDate = magic > 20230000 && magic < 20400000;
  return isDate || (count > 0 && (rest == 2 * count || rest == 4 * count));
}

} // namespace

std::optional<IdLayout> readLlmcHeader(const fs::path &path, std::string_view bytes) {
  if (bytes.size() < 4)
    return std::nullopt;
  const auto magic = numberAt<uint32_t>(bytes, 0);
  for (const Kind &kind : kinds) {
    if (magic == kind.magic)
      return readLayout(path, bytes, kind);
    if (magic == __builtin_bswap32(kind.magic))
      throw InputError(
          strFormat("{}: llm.c's header is big-endian; write the file little-endian", path));
  }
  if (hasOtherHeader(bytes))
    throw InputError(strFormat(
        "{} has a header like llm.c's, but its magic number is {}, not the 20240520 or 20240801 of "
        "a token file; it is damaged, or holds weights, a tokenizer or a benchmark",
        path, magic));
  return std::nullopt;
}

} // namespace gptc
