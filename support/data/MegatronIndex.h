// The .idx file of a Megatron dataset, which says where the sequences of its .bin file start.
#pragma once

#include "support/data/IdLayout.h"
#include "support/data/RandomAccessFile.h"

namespace gptc {

/// The sequences must be contiguous, as Megatron's builder writes them. The .bin file is then a
/// single token stream, and no lookup table is needed. Failures throw `InputError`.
class MegatronIndex {
public:
  /// Checks the header, the size of the .bin file, and about `budget` entries of each array.
  MegatronIndex(const std::filesystem::path &binFile, int64_t budget);

  static std::filesystem::path pathFor(std::filesystem::path binFile) {
    return binFile.replace_extension(".idx");
  }

  IdLayout layout() const { return {type, 0, binBytes / widthOf(type)}; }
  int64_t sequences() const { return sequenceCount; }
  /// The number of tokens before `sequence`, which may equal `sequences()`.
  int64_t tokensBefore(int64_t sequence) const;

private:
  void readHeader();
  void checkSequences(Range range) const;
  void checkBoundaries(Range range) const;
  [[noreturn]] void refuse(int64_t offset, const std::string &fault) const;

  // The byte offsets of each array's entries.
  static int64_t lengthAt(int64_t sequence) { return 34 + 4 * sequence; }
  int64_t startAt(int64_t sequence) const { return lengthAt(sequenceCount) + 8 * sequence; }
  int64_t boundaryAt(int64_t document) const { return startAt(sequenceCount) + 8 * document; }

  std::filesystem::path path, binFile;
  RandomAccessFile file;
  IdType type{};
  int64_t sequenceCount = 0, boundaryCount = 0, binBytes = 0;
};

} // namespace gptc
