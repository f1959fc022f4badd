#include "support/data/LlmcHeader.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/LlmcFormat.h"
#include "support/data/RandomAccessFile.h"

namespace gptc {

namespace fs = std::filesystem;

namespace {

struct Kind : llmc::FileKind {
  IdType type;
};
constexpr Kind kinds[] = {{llmc::narrow, IdType::UInt16}, {llmc::wide, IdType::UInt32}};

IdLayout readLayout(const fs::path &path, std::string_view bytes, const Kind &kind) {
  if (ssize(bytes) < llmc::headerBytes)
    throw InputError(strFormat(
        "{} is truncated: llm.c's header takes 1,024 bytes, and the file has {}; copy it again",
        path, bytes.size()));
  if (const auto version = numberAt<int32_t>(bytes, 4); version != kind.version)
    throw InputError(strFormat("{}: llm.c's magic number {} goes with version {}, but offset 4 has "
                               "{}; write the file again with a matching pair",
                               path, kind.magic, kind.version, version));
  int64_t count = numberAt<int32_t>(bytes, 8);
  if (count == 0)
    count = numberAt<int64_t>(bytes, llmc::longCountOffset);
  const int64_t width = widthOf(kind.type), rest = ssize(bytes) - llmc::headerBytes;
  if (count != rest / width || rest % width != 0)
    throw InputError(strFormat(
        "{}: llm.c's header counts {} tokens of {} bytes at offset 8, but {} bytes follow it; {}",
        path, count, width, rest,
        count > rest / width ? "the file is truncated, so copy it again"
                             : "write the file again, with one header"));
  return {kind.type, llmc::headerBytes, count};
}

/// Whether the file, whatever its magic number, is shaped like one of llm.c's.
bool hasOtherHeader(std::string_view bytes) {
  if (ssize(bytes) < llmc::headerBytes ||
      bytes.substr(0, llmc::headerBytes).find_last_not_of('\0') + 1 > 128)
    return false;
  const int64_t magic = numberAt<int32_t>(bytes, 0), count = numberAt<int32_t>(bytes, 8);
  const int64_t rest = ssize(bytes) - llmc::headerBytes;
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
