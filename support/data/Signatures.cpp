// A file of bare ids may start with any bytes, so each signature here is long enough that real ids
// will not match it by accident.
#include "support/data/Signatures.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Utf8.h"
#include "support/data/RandomAccessFile.h"

#include <algorithm>
#include <strings.h>

namespace gptc {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

namespace {

/// Only the first page is examined, since a corpus may have thousands of files.
constexpr size_t headBytes = 4096;

constexpr const char *unpack = "unpack it first";
constexpr const char *toText = "write its text as JSON Lines";
constexpr const char *rawRows =
    "write its text as JSON Lines, or to train on the raw rows end its name with .txt";
constexpr const char *toIds = "write its ids to a .bin file with astype(numpy.uint16).tofile(...),"
                              " or after llm.c's header if they need 32 bits";

struct Foreign {
  std::string_view start, extension;
  const char *name, *advice;
};

constexpr Foreign foreignFormats[] = {
    {"\x1F\x8B\x08", ".gz", "compressed with gzip", unpack},
    {"\x28\xB5\x2F\xFD", ".zst", "compressed with zstd", unpack},
    {"\xFD\x37zXZ", ".xz", "compressed with xz", unpack},
    {"BZh91AY&SY", ".bz2", "compressed with bzip2", unpack},
    {"\x04\x22\x4D\x18", ".lz4", "compressed with lz4", unpack},
    {"PK\x03\x04", ".zip", "a zip archive, as PyTorch's .pt and NumPy's .npz files are",
     "unpack it, or write its ids to a .bin file"},
    {{}, ".tar", "a tar archive", unpack},
    {"PAR1\x15", ".parquet", "a Parquet table", toText},
    {"ARROW1\0"sv, ".arrow", "an Arrow table", toText},
    {"\x93NUMPY", ".npy", "a NumPy array", toIds},
    {"\x89HDF\r\n", ".h5", "an HDF5 file", toIds},
    {"\x80\x02\x8A\x0A\x6C\xFC", ".pt", "a PyTorch file", toIds},
    {"\x80\x04\x95", ".pkl", "a pickle", toIds},
    {"\x80\x05\x95", {}, "a pickle", toIds},
    {"version https://git-lfs", {}, "a Git LFS pointer", "run 'git lfs pull' in its folder"},
    {{}, ".csv", "a table", rawRows},
    {{}, ".tsv", "a table", rawRows},
    {"LITPKDS", {}, "a packed dataset of LitGPT", toIds},
    {"GGUF\x03\0"sv, ".gguf", "a GGUF model", "name a text or a token file"},
    {"MMIDIDX\0"sv, {}, "a Megatron index", "name it PREFIX.idx, and its tokens PREFIX.bin"},
};

bool isSafetensors(std::string_view bytes) {
  return bytes.size() > 10 && numberAt<uint64_t>(bytes, 0) <= bytes.size() - 8 &&
         bytes.substr(8).starts_with("{\"");
}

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

void refuseForeignFormat(const fs::path &path, std::string_view bytes) {
  const auto refuse = [&](const char *name, const char *advice) {
    throw InputError(
        strFormat("{} is {}, which gptc does not read as data; {}", path, name, advice));
  };
  for (const Foreign &format : foreignFormats)
    if (!format.start.empty() && bytes.starts_with(format.start))
      refuse(format.name, format.advice);
  if (isSafetensors(bytes))
    refuse("a safetensors file", toIds);
  for (const Foreign &format : foreignFormats)
    if (!format.extension.empty() &&
        ::strcasecmp(path.extension().c_str(), std::string(format.extension).c_str()) == 0)
      refuse(format.name, format.advice);
}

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
                  path, toIds));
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
