// A file of bare ids may start with any bytes, so each signature here is long enough that real ids
// will not match it by accident.
#include "support/text/ForeignFormats.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <strings.h>

namespace gptc {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

namespace {

constexpr const char *unpack = "unpack it first";
constexpr const char *bzip2 = "compressed with bzip2";
constexpr const char *toText = "write its text as JSON Lines";
constexpr const char *rawRows =
    "write its text as JSON Lines, or to train on the raw rows end its name with .txt";

struct Foreign {
  std::string_view start, extension;
  const char *name, *advice;
};

constexpr Foreign foreignFormats[] = {
    {"\x1F\x8B\x08", ".gz", "compressed with gzip", unpack},
    {"\x28\xB5\x2F\xFD", ".zst", "compressed with zstd", unpack},
    {"\xFD\x37zXZ", ".xz", "compressed with xz", unpack},
    {{}, ".bz2", bzip2, unpack},
    {"\x04\x22\x4D\x18", ".lz4", "compressed with lz4", unpack},
    {"PK\x03\x04", ".zip", "a zip archive, as PyTorch's .pt and NumPy's .npz files are",
     "unpack it, or write its ids to a .bin file"},
    {{}, ".tar", "a tar archive", unpack},
    {"PAR1\x15", ".parquet", "a Parquet table", toText},
    {"ARROW1\0"sv, ".arrow", "an Arrow table", toText},
    {"%PDF-", ".pdf", "a PDF file", toText},
    {"\x93NUMPY", ".npy", "a NumPy array", idsAdvice},
    {"\x89HDF\r\n", ".h5", "an HDF5 file", idsAdvice},
    {"\x80\x02\x8A\x0A\x6C\xFC", ".pt", "a PyTorch file", idsAdvice},
    {"\x80\x04\x95", ".pkl", "a pickle", idsAdvice},
    {"\x80\x05\x95", {}, "a pickle", idsAdvice},
    {"version https://git-lfs", {}, "a Git LFS pointer", "run 'git lfs pull' in its folder"},
    {{}, ".csv", "a table", rawRows},
    {{}, ".tsv", "a table", rawRows},
    {"LITPKDS", {}, "a packed dataset of LitGPT", idsAdvice},
    {"GGUF\x03\0"sv, ".gguf", "a GGUF model", "name a text or a token file"},
    {"MMIDIDX\0"sv, {}, "a Megatron index", "name it PREFIX.idx, and its tokens PREFIX.bin"},
};

bool isSafetensors(std::string_view bytes) {
  uint64_t headerBytes = 0;
  bytes.copy(reinterpret_cast<char *>(&headerBytes), sizeof headerBytes);
  return bytes.size() > 10 && headerBytes <= bytes.size() - 8 && bytes.substr(8).starts_with("{\"");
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
  if (bytes.starts_with("BZh") && bytes.substr(3, 7).ends_with("1AY&SY")) // The level is between.
    refuse(bzip2, unpack);
  if (isSafetensors(bytes))
    refuse("a safetensors file", idsAdvice);
  for (const Foreign &format : foreignFormats)
    if (!format.extension.empty() &&
        ::strcasecmp(path.extension().c_str(), std::string(format.extension).c_str()) == 0)
      refuse(format.name, format.advice);
}

} // namespace gptc
