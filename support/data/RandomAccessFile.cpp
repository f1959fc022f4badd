// Tells the kernel which pages are needed, since its default readahead is megabytes around each.
#include "support/data/RandomAccessFile.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace gptc {

RandomAccessFile::RandomAccessFile(const std::filesystem::path &path) : MappedFile(path) {
  if (!bytes().empty())
    ::madvise(const_cast<char *>(bytes().data()), bytes().size(), MADV_RANDOM);
}

void RandomAccessFile::fetch(std::string_view part) const {
  // Linux truncates a request to the disk's readahead size, which by default is at least this.
  constexpr size_t most = 128 << 10;
  static const size_t page = ::sysconf(_SC_PAGESIZE);
  const size_t offset = part.data() - bytes().data(), end = offset + part.size();
  for (size_t at = offset / page * page; at < end; at += most)
    ::madvise(const_cast<char *>(bytes().data()) + at, std::min(most, end - at), MADV_WILLNEED);
}

std::vector<Range> spreadRanges(int64_t size, int64_t budget, int64_t length) {
  std::vector<Range> ranges;
  const int64_t gaps = std::max<int64_t>(1, budget / length - 1);
  if (size <= std::max(budget, 2 * length)) {
    for (int64_t first = 0; first < size; first += length)
      ranges.push_back({first, std::min(length, size - first)});
    return ranges;
  }
  const int64_t last = size - length;
  for (int64_t i = 0; i <= gaps; ++i)
    ranges.push_back({last / gaps * i + last % gaps * i / gaps, length});
  return ranges;
}

} // namespace gptc
