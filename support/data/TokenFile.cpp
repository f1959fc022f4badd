// Reads ids of any width in place.
#include "support/data/TokenFile.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/LlmcHeader.h"
#include "support/system/FileHash.h"

#include <algorithm>

namespace gptc {

namespace fs = std::filesystem;

static IdLayout layoutOf(const fs::path &path, std::string_view bytes) {
  if (const std::optional<IdLayout> layout = readLlmcHeader(path, bytes))
    return *layout;
  if (bytes.size() % 2 != 0)
    throw InputError(strFormat("{}: expected uint16 tokens, but the file has an odd number of "
                               "bytes, {}; it is truncated, or in another format",
                               path, bytes.size()));
  return {IdType::UInt16, 0, ssize(bytes) / 2};
}

template <typename Id>
static std::span<const Id> idsIn(std::string_view bytes) {
  return {reinterpret_cast<const Id *>(bytes.data()), bytes.size() / sizeof(Id)};
}

TokenFile::TokenFile(const fs::path &path, IdLimit limit, const std::optional<IdLayout> &layout,
                     std::string knownHash)
    : file(path), limit(std::move(limit)), layout(layout ? *layout : layoutOf(path, file.bytes())),
      hashWasGiven(!knownHash.empty()), wholeHash(std::move(knownHash)) {
  if (this->layout.offset + size() * widthOf(type()) > ssize(file.bytes()))
    throw InputError(strFormat("{} changed while it was opened; wait until it is written", path));
}

const std::string &TokenFile::hash() const {
  if (wholeHash.empty())
    wholeHash = hashFile(file.path);
  return wholeHash;
}

std::string_view TokenFile::bytesOf(Range range) const {
  const int64_t width = widthOf(type());
  return file.bytes().substr(layout.offset + range.first * width, range.count * width);
}

void TokenFile::checkAhead(int64_t budget) const {
  const int64_t length = std::clamp<int64_t>(budget / 2, 1024, 1 << 20);
  for (const Range range : spreadRanges(size(), budget, length)) {
    fetch(range);
    check(range);
    file.evict(bytesOf(range));
  }
}

void TokenFile::read(int64_t first, std::span<int32_t> destination) const {
  const Range range{first, std::ssize(destination)};
  const std::string_view bytes = bytesOf(range);
  if (bytes.size() > 4096) // One readahead request beats a page fault for each page.
    fetch(range);
  check(range);
  withIdType(type(), [&]<typename Id>(Id) {
    std::ranges::transform(idsIn<Id>(bytes), destination.begin(),
                           [](Id id) { return static_cast<int32_t>(id); });
  });
  file.requireUnchanged();
  file.evict(bytes);
}

void TokenFile::check(Range range) const {
  withIdType(type(), [&]<typename Id>(Id) {
    const std::span<const Id> ids = idsIn<Id>(bytesOf(range));
    const auto isBad = [this](int64_t id) { return id < 0 || id >= limit.size; };
    Id least = 0, largest = 0; // Unlike a search, this loop is vectorised.
    for (const Id id : ids) {
      least = std::min(least, id);
      largest = std::max(largest, id);
    }
    if (!isBad(least) && !isBad(largest))
      return;
    file.requireUnchanged();
    const auto bad = std::ranges::find_if(ids, isBad);
    const int64_t index = range.first + (bad - ids.begin());
    throw InputError(strFormat(
        "{}: token {} at index {} (byte offset {}) is outside the vocabulary of {}{}", file.path,
        int64_t{*bad}, index, layout.offset + index * sizeof(Id), limit.size, limit.advice));
  });
}

} // namespace gptc
