// Reads and writes safetensors. Nothing in a header is trusted until it agrees with the file.
#include "support/tensors/Safetensors.h"

#include "support/base/Crc32c.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/contract/Half.h"

#include <bit>
#include <cassert>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

namespace gptc {

using Json = nlohmann::json;

namespace {

constexpr uint64_t longestHeader = 100'000'000;
constexpr const char *metadataKey = "__metadata__";

/// 0 for an unknown type.
int64_t typeBytes(const std::string &type) {
  static const std::map<std::string, int64_t> sizes = {
      {"F64", 8},  {"I64", 8}, {"U64", 8},  {"F32", 4},     {"I32", 4},
      {"U32", 4},  {"F16", 2}, {"BF16", 2}, {"I16", 2},     {"U16", 2},
      {"BOOL", 1}, {"I8", 1},  {"U8", 1},   {"F8_E4M3", 1}, {"F8_E5M2", 1}};
  const auto size = sizes.find(type);
  return size == sizes.end() ? 0 : size->second;
}

/// `origin` names the file and the tensor.
std::vector<int64_t> readSizes(const Json &entry, const char *field, const std::string &origin) {
  const auto isSize = [](const Json &size) {
    return size.is_number_unsigned() && size.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), isSize))
    throw InputError(strFormat("{} needs '{}', a list of whole numbers", origin, field));
  return list->get<std::vector<int64_t>>();
}

SafetensorsReader::Tensor readEntry(const Json &entry, std::string_view data,
                                    const std::string &origin) {
  SafetensorsReader::Tensor tensor;
  if (const auto type = entry.find("dtype"); type != entry.end() && type->is_string())
    tensor.type = type->get<std::string>();
  int64_t bytes = typeBytes(tensor.type);
  if (bytes == 0)
    throw InputError(strFormat("{} has the unknown dtype '{}'", origin, tensor.type));
  tensor.shape = readSizes(entry, "shape", origin);
  for (const int64_t size : tensor.shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      throw InputError(
          strFormat("{} has the impossible shape {}", origin, formatShape(tensor.shape)));
  const std::vector<int64_t> offsets = readSizes(entry, "data_offsets", origin);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes)
    throw InputError(strFormat("{} needs {} bytes for {} {}, but its offsets are {}", origin, bytes,
                               tensor.type, formatShape(tensor.shape), formatShape(offsets)));
  if (offsets[1] > std::ssize(data))
    throw InputError(
        strFormat("{} ends at byte {} of the data, which has only {}; the file is truncated",
                  origin, offsets[1], data.size()));
  tensor.bytes = data.substr(offsets[0], bytes);
  return tensor;
}

void checkCoverage(const std::map<std::string, SafetensorsReader::Tensor> &tensors,
                   std::string_view data, const std::filesystem::path &path) {
  std::vector<std::pair<size_t, size_t>> ranges{{data.size(), 0}};
  for (const auto &[name, tensor] : tensors)
    ranges.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size());
  std::ranges::sort(ranges);
  size_t end = 0;
  for (const auto &[begin, size] : ranges) {
    if (begin != end)
      throw InputError(strFormat("{}: byte {} of the data belongs to {}; the file is corrupt", path,
                                 std::min(begin, end), begin < end ? "two tensors" : "no tensor"));
    end += size;
  }
}

/// The bytes need not be aligned. They are evicted from the resident set in bands, once converted.
template <typename Stored, typename Convert>
void convertRuns(const MappedFile &file, std::string_view bytes,
                 const SafetensorsReader::Runs &runs, float *destination, Convert convert) {
  constexpr ptrdiff_t bandBytes = 16 << 20;
  const char *band = bytes.data() + runs.first * sizeof(Stored);
  for (int64_t run = 0; run < runs.count; ++run) {
    const char *next = bytes.data() + (runs.first + run * runs.stride) * sizeof(Stored);
    assert(next + runs.length * sizeof(Stored) <= bytes.data() + bytes.size());
    for (int64_t i = 0; i < runs.length; ++i, next += sizeof(Stored)) {
      Stored stored;
      std::memcpy(&stored, next, sizeof stored);
      destination[run * runs.destinationStride + i] = convert(stored);
    }
    if (next - band >= bandBytes || run + 1 == runs.count)
      file.evict({std::exchange(band, next), next});
  }
}

} // namespace

SafetensorsReader::SafetensorsReader(const std::filesystem::path &path) : path(path), file(path) {
  const std::string_view bytes = file.bytes();
  uint64_t length = 0;
  if (bytes.starts_with("version https://git-lfs"))
    throw InputError(
        strFormat("{}: this is a Git LFS pointer; fetch it with 'git lfs pull'", path));
  if (bytes.size() <= sizeof length || bytes[sizeof length] != '{')
    throw InputError(
        strFormat("{}: not a safetensors file: no header follows the first 8 bytes", path));
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > longestHeader)
    throw InputError(
        strFormat("{}: the header claims {} bytes, and the limit is {}; the file is corrupt", path,
                  length, longestHeader));
  if (length > bytes.size() - sizeof length)
    throw InputError(
        strFormat("{}: the header claims {} bytes, but the file has only {}; the file is truncated",
                  path, length, bytes.size()));

  const std::string_view data = bytes.substr(sizeof length + length);
  const Json header = parseJson(bytes.substr(sizeof length, length), strFormat("{} (header)", path),
                                JsonComments::Refused);
  for (const auto &item : header.items()) {
    const Json &entry = item.value();
    if (item.key() != metadataKey)
      contents[item.key()] = readEntry(entry, data, strFormat("{}: tensor '{}'", path, item.key()));
    else if (entry.is_object() &&
             std::all_of(entry.begin(), entry.end(), std::mem_fn(&Json::is_string)))
      notes = entry.get<TensorMetadata>();
    else if (!entry.is_null())
      throw InputError(strFormat("{}: '{}' must map strings to strings", path, metadataKey));
  }
  checkCoverage(contents, data, path);
}

void SafetensorsReader::read(const std::string &name, std::span<float> destination) const {
  read(name, {0, 1, std::ssize(destination), 0, 0}, destination.data());
}

void SafetensorsReader::read(const std::string &name, const Runs &runs, float *destination) const {
  const Tensor &tensor = contents.at(name);
  const auto as = [&]<typename Stored>(Stored, auto convert) {
    convertRuns<Stored>(file, tensor.bytes, runs, destination, convert);
  };
  if (tensor.type == "F32")
    as(float(), std::identity());
  else if (tensor.type == "F64")
    as(double(), [](double x) { return static_cast<float>(x); });
  else if (tensor.type == "F16" || tensor.type == "BF16")
    as(uint16_t(), [type = tensor.type == "F16" ? ElementType::F16 : ElementType::BF16](
                       uint16_t bits) { return fromHalf(bits, type); });
  else
    throw InputError(strFormat("{}: tensor '{}' is {}; expected F32, F16, BF16 or F64", path, name,
                               tensor.type));
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path &path,
                                     std::span<const Tensor> tensors,
                                     const TensorMetadata &metadata, ElementType type)
    : file(path), type(type) {
  Json header;
  header[metadataKey] = metadata;
  for (const Tensor &tensor : tensors) {
    const char *name = type == ElementType::F32 || tensor.keepsFp32 ? "F32"
                       : type == ElementType::F16                   ? "F16"
                                                                    : "BF16";
    int64_t bytes = typeBytes(name);
    for (const int64_t size : tensor.shape)
      bytes *= size;
    remainingFloats += tensor.keepsFp32 ? bytes / typeBytes(name) : 0;
    Json &entry = header[tensor.name];
    entry["dtype"] = name;
    entry["shape"] = tensor.shape;
    entry["data_offsets"] = std::vector{remainingBytes, remainingBytes + bytes};
    remainingBytes += bytes;
  }
  std::string text = printJson(header);
  const uint64_t length = (text.size() + 7) / 8 * 8; // Aligns the data.
  text.resize(length, ' ');
  write({reinterpret_cast<const char *>(&length), sizeof length});
  write(text);
}

void SafetensorsWriter::write(std::string_view bytes) {
  file.write(bytes);
  written += std::ssize(bytes);
  crc = crc32c(bytes, crc);
}

void SafetensorsWriter::append(std::span<const float> values) {
  std::vector<uint16_t> halves(type == ElementType::F32 || remainingFloats > 0 ? 0 : values.size());
  remainingFloats -= std::ssize(values);
  for (size_t i = 0; i < halves.size(); ++i)
    halves[i] = toHalf(values[i], type);
  const std::span<const std::byte> bytes =
      halves.empty() ? std::as_bytes(values) : std::as_bytes(std::span(halves));
  write({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  remainingBytes -= std::ssize(bytes);
}

void SafetensorsWriter::commit() {
  assert(remainingBytes == 0 && "the data does not match the header");
  file.commit();
}

void SafetensorsWriter::commit(const Output &output) {
  assert(remainingBytes == 0 && "the data does not match the header");
  output.commit(file.draft());
}

} // namespace gptc
