// Sparse random access to a file that may be far larger than memory.
#pragma once

#include "support/system/Files.h"

#include <bit>
#include <cstring>
#include <vector>

namespace gptc {

static_assert(std::endian::native == std::endian::little, "files are read in place");

/// Reads the number at `offset`, which need not be aligned.
template <typename Number>
Number numberAt(std::string_view bytes, size_t offset) {
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

/// A mapped file from which the system reads only the pages that are touched or fetched.
class RandomAccessFile : public MappedFile {
public:
  explicit RandomAccessFile(const std::filesystem::path &path);

  /// Starts reading a part of `bytes()` from the disk, without waiting or making it resident.
  void fetch(std::string_view part) const;
};

struct Range {
  int64_t first, count;
};

/// Returns ranges, each at most `length` long, that sample [0, size). They cover it fully if `size`
/// is within `budget`. Otherwise they total about `budget`, are evenly spread, and include both
/// ends.
std::vector<Range> spreadRanges(int64_t size, int64_t budget, int64_t length);

} // namespace gptc
