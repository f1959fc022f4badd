// The safetensors format: a length, a JSON header, then the tensors' bytes.
#pragma once

#include "support/contract/Target.h"
#include "support/system/Files.h"
#include "support/system/Output.h"

#include <map>
#include <span>
#include <vector>

namespace gptc {

using TensorMetadata = std::map<std::string, std::string>;

/// A mapped file whose header has been checked against its size. Failures throw `InputError`.
class SafetensorsReader {
public:
  struct Tensor {
    std::string type; ///< As the format spells it: "F32".
    std::vector<int64_t> shape;
    std::string_view bytes;
  };

  explicit SafetensorsReader(const std::filesystem::path &path);

  const std::map<std::string, Tensor> &tensors() const { return contents; }
  const TensorMetadata &metadata() const { return notes; }

  /// Where the tensor's bytes start in the file.
  int64_t offsetOf(const std::string &name) const {
    return contents.at(name).bytes.data() - file.bytes().data();
  }

  /// Converts a tensor of F32, F16, BF16 or F64. `destination` has one float for each element.
  void read(const std::string &name, std::span<float> destination) const;

  /// A strided copy: `count` runs of `length` elements, starting at element `first`. Runs are
  /// `stride` apart in the tensor and `destinationStride` apart in the destination.
  struct Runs {
    int64_t first, count, length, stride, destinationStride;
  };
  void read(const std::string &name, const Runs &runs, float *destination) const;
  /// Drops tensor bytes that were accessed directly from the resident set, as `read` does itself.
  void evict(std::string_view bytes) const { file.evict(bytes); }

private:
  std::filesystem::path path;
  MappedFile file;
  std::map<std::string, Tensor> contents;
  TensorMetadata notes;
};

/// Streams tensors of one floating-point type into a file, which appears only on `commit`.
class SafetensorsWriter {
public:
  struct Tensor {
    std::string name;
    std::vector<int64_t> shape;
    bool keepsFp32 = false; ///< Whatever the file's type. Such tensors come first, to stay aligned.
  };

  SafetensorsWriter(const std::filesystem::path &path, std::span<const Tensor> tensors,
                    const TensorMetadata &metadata, ElementType type = ElementType::F32);

  /// Takes the next elements, in the order of the tensors, and rounds them to the file's type.
  void append(std::span<const float> values);
  void commit();
  /// Commits the file through `output`. The metadata must hold that output's seal.
  void commit(const Output &output);

  /// The size and the CRC-32C of the bytes written so far.
  int64_t size() const { return written; }
  uint32_t checksum() const { return crc; }

private:
  void write(std::string_view bytes);

  AtomicFile file;
  ElementType type;
  int64_t written = 0, remainingBytes = 0, remainingFloats = 0;
  uint32_t crc = 0;
};

} // namespace gptc
