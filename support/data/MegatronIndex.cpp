// A header of 34 bytes, then unaligned arrays: int32 lengths, int64 byte offsets, and int64
// document boundaries.
#include "support/data/MegatronIndex.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>

namespace gptc {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

static IdType typeOfCode(const fs::path &path, int code) {
  switch (code) {
  case 1:
    return IdType::UInt8;
  case 2:
    return IdType::Int8;
  case 3:
    return IdType::Int16;
  case 4:
    return IdType::Int32;
  case 5:
    return IdType::Int64;
  case 8:
    return IdType::UInt16;
  default:
    throw InputError(strFormat(
        "{}: the type code at offset 17 is {}, which {}; write the dataset with an integer type",
        path, code, code == 6 || code == 7 ? "means floating-point numbers" : "is unknown"));
  }
}

MegatronIndex::MegatronIndex(const fs::path &binFile, int64_t budget)
    : path(pathFor(binFile)), binFile(binFile), file(path),
      binBytes(ssize(MappedFile(binFile).bytes())) {
  readHeader();
  const auto bytesBetween = [&](int64_t begin, int64_t end) {
    return file.bytes().substr(begin, end - begin);
  };
  const int64_t length = std::clamp<int64_t>(budget / 64, 256, 65536);
  for (const Range range : spreadRanges(sequenceCount, budget, length)) {
    const int64_t end = range.first + range.count;
    const std::string_view lengths = bytesBetween(lengthAt(range.first), lengthAt(end));
    const std::string_view starts = bytesBetween(startAt(range.first), startAt(end));
    file.fetch(lengths);
    file.fetch(starts);
    checkSequences(range);
    file.evict(lengths);
    file.evict(starts);
  }
  if (sequenceCount == 0 && binBytes != 0)
    refuse(18, strFormat("it counts no sequences, but {} is not empty", binFile));
  for (const Range range : spreadRanges(boundaryCount, budget, length)) {
    const std::string_view boundaries =
        bytesBetween(boundaryAt(range.first), boundaryAt(range.first + range.count));
    file.fetch(boundaries);
    checkBoundaries(range);
    file.evict(boundaries);
  }
}

void MegatronIndex::readHeader() {
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("TNTIDX"))
    throw InputError(strFormat("{} is in Megatron's old 'lazy' or 'cached' format; write it again "
                               "with --dataset-impl mmap",
                               path));
  if (bytes.size() >= 9 && !bytes.starts_with("MMIDIDX\0\0"sv))
    throw InputError(strFormat("{} is not a Megatron index, which starts with MMIDIDX; if {} is in "
                               "another format, move the .idx file away",
                               path, binFile));
  if (ssize(bytes) < lengthAt(0))
    refuse(ssize(bytes), "the file is truncated within its header");
  if (const auto version = numberAt<uint64_t>(bytes, 9); version != 1)
    refuse(9, strFormat("expected version 1, little-endian, found {}", version));
  type = typeOfCode(path, numberAt<uint8_t>(bytes, 17));

  const auto sequences = numberAt<uint64_t>(bytes, 18), boundaries = numberAt<uint64_t>(bytes, 26);
  const uint64_t rest = bytes.size() - lengthAt(0);
  const std::string counts =
      strFormat("it counts {} sequences and {} document boundaries, for which its {} bytes",
                sequences, boundaries, bytes.size());
  if (sequences > rest / 12 || boundaries > (rest - 12 * sequences) / 8)
    refuse(18, counts + " are too few, so it is truncated");
  const uint64_t surplus = rest - 12 * sequences - 8 * boundaries;
  if (surplus > 0 && surplus == sequences)
    throw InputError(strFormat(
        "{} is multimodal: it ends with a mode for each sequence; use a dataset of text alone",
        path));
  if (surplus > 0)
    refuse(18, counts + " are too many");
  sequenceCount = static_cast<int64_t>(sequences);
  boundaryCount = static_cast<int64_t>(boundaries);
}

int64_t MegatronIndex::tokensBefore(int64_t sequence) const {
  if (sequence == sequenceCount)
    return layout().count;
  checkSequences({sequence, 1});
  return numberAt<int64_t>(file.bytes(), startAt(sequence)) / widthOf(type);
}

void MegatronIndex::checkSequences(Range range) const {
  const std::string_view bytes = file.bytes();
  const int64_t width = widthOf(type);
  for (int64_t i = range.first; i < range.first + range.count; ++i) {
    const int64_t length = numberAt<int32_t>(bytes, lengthAt(i));
    const auto start = numberAt<int64_t>(bytes, startAt(i));
    if (length < 0)
      refuse(lengthAt(i), strFormat("sequence {} has the length {}", i, length));
    if (start < 0 || start % width != 0 || (i == 0 && start != 0))
      refuse(startAt(i), strFormat("sequence {} cannot start at byte {}", i, start));
    const bool isLast = i + 1 == sequenceCount;
    if (length * width > binBytes - start || (isLast && length * width != binBytes - start))
      throw InputError(strFormat("{} has {} bytes, but by {}, offset {}, {} sequence ends at byte "
                                 "{}; the .bin file is truncated, or the index is another file's",
                                 binFile, binBytes, path, startAt(i), isLast ? "the last" : "a",
                                 static_cast<uint64_t>(start) + length * width));
    const int64_t end = start + length * width;
    if (const auto next = isLast ? end : numberAt<int64_t>(bytes, startAt(i + 1)); next != end)
      refuse(startAt(i + 1),
             strFormat("sequence {} ends at byte {}, but the next starts at {}", i, end, next));
  }
}

void MegatronIndex::checkBoundaries(Range range) const {
  for (int64_t i = range.first; i < range.first + range.count; ++i) {
    const auto boundary = numberAt<int64_t>(file.bytes(), boundaryAt(i));
    const int64_t previous = i == 0 ? 0 : numberAt<int64_t>(file.bytes(), boundaryAt(i - 1));
    const int64_t least = i > 0 && i + 1 == boundaryCount ? sequenceCount : previous;
    if (boundary < least || boundary > (i == 0 ? 0 : sequenceCount))
      refuse(boundaryAt(i),
             strFormat("document boundary {} is {}, but the boundaries must rise from 0 to {}", i,
                       boundary, sequenceCount));
  }
}

void MegatronIndex::refuse(int64_t offset, const std::string &fault) const {
  throw InputError(
      strFormat("{}, offset {}: {}; copy the dataset again, or rebuild it with Megatron's builder",
                path, offset, fault));
}

} // namespace gptc
