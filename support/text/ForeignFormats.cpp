// A file of bare ids may start with any bytes, so each signature here is long enough that real ids
// will not match it by accident.
#include "support/text/ForeignFormats.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Utf8.h"

#include <strings.h>

namespace gptc {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

namespace {

constexpr const char *unpack = "unpack it first";
constexpr const char *bzip2 = "compressed with bzip2";
constexpr const char *toText = "write its text as JSON Lines";
/// Stands for the advice where the Python package reads the format, which it knows by its
/// extension.
constexpr const char *converted = nullptr;

struct Foreign {
  std::string_view start, extension;
  const char *name, *advice;
};

constexpr Foreign foreignFormats[] = {
    {"\x1F\x8B\x08", ".gz", "compressed with gzip", converted},
    {"\x28\xB5\x2F\xFD", ".zst", "compressed with zstd", converted},
    {"\xFD\x37zXZ", ".xz", "compressed with xz", converted},
    {{}, ".bz2", bzip2, converted},
    {"\x04\x22\x4D\x18", ".lz4", "compressed with lz4", unpack},
    {"PK\x03\x04", ".zip", "a zip archive, as PyTorch's .pt and NumPy's .npz files are",
     "unpack it, or write its ids to a .bin file"},
    {{}, ".tar", "a tar archive", unpack},
    {"PAR1\x15", ".parquet", "a Parquet table", converted},
    {"ARROW1\0"sv, ".arrow", "an Arrow table", converted},
    {"%PDF-", ".pdf", "a PDF file", toText},
    {"\x93NUMPY", ".npy", "a NumPy array", idsAdvice},
    {"\x89HDF\r\n", ".h5", "an HDF5 file", idsAdvice},
    {"\x80\x02\x8A\x0A\x6C\xFC", ".pt", "a PyTorch file", idsAdvice},
    {"\x80\x04\x95", ".pkl", "a pickle", idsAdvice},
    {"\x80\x05\x95", {}, "a pickle", idsAdvice},
    {"version https://git-lfs", {}, "a Git LFS pointer", "run 'git lfs pull' in its folder"},
    {{}, ".csv", "a table", converted},
    {{}, ".tsv", "a table", converted},
    {"LITPKDS", {}, "a packed dataset of LitGPT", idsAdvice},
    {"GGUF\x03\0"sv, ".gguf", "a GGUF model", "name a text or a token file"},
    {"MMIDIDX\0"sv, {}, "a Megatron index", "name it PREFIX.idx, and its tokens PREFIX.bin"},
};

bool isSafetensors(std::string_view bytes) {
  uint64_t headerBytes = 0;
  bytes.copy(reinterpret_cast<char *>(&headerBytes), sizeof headerBytes);
  return bytes.size() > 10 && headerBytes <= bytes.size() - 8 && bytes.substr(8).starts_with("{\"");
}

bool hasExtension(const fs::path &path, std::string_view extension) {
  return !extension.empty() &&
         ::strcasecmp(path.extension().c_str(), std::string(extension).c_str()) == 0;
}

bool isJsonArray(std::string_view bytes) {
  bytes.remove_prefix(bytes.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
  const size_t first = bytes.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && bytes[first] == '[';
}

} // namespace

bool needsConversion(const fs::path &path, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    return false;
  for (const Foreign &format : foreignFormats)
    if (format.advice == converted && hasExtension(path, format.extension))
      return true;
  return hasExtension(path, ".json") && isJsonArray(bytes);
}

void refuseForeignFormat(const fs::path &path, std::string_view bytes) {
  const auto refuse = [&](const Foreign &format) {
    if (format.advice == converted)
      throw InputError(strFormat("{} is {}; gptc reads that from a file whose name ends in {}",
                                 path, format.name, format.extension));
    throw InputError(strFormat("{} is {}, which gptc does not read as data; {}", path, format.name,
                               format.advice));
  };
  for (const Foreign &format : foreignFormats)
    if (!format.start.empty() && bytes.starts_with(format.start))
      refuse(format);
  if (bytes.starts_with("BZh") && bytes.substr(3, 7).ends_with("1AY&SY")) // The level is between.
    refuse({{}, ".bz2", bzip2, converted});
  if (isSafetensors(bytes))
    refuse({{}, {}, "a safetensors file", idsAdvice});
  for (const Foreign &format : foreignFormats)
    if (hasExtension(path, format.extension))
      refuse(format);
}

} // namespace gptc
