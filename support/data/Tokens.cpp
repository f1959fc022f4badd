// Finds a token's file by bisection.
#include "support/data/Tokens.h"

#include <algorithm>
#include <cassert>

namespace gptc {

template <typename Visit>
void Tokens::forEachPiece(Range range, const Visit &visit) const {
  assert(range.first >= 0 && range.count >= 0 && range.first + range.count <= size());
  auto piece = std::ranges::upper_bound(pieces, range.first, {}, &Piece::end);
  for (; range.count > 0; ++piece) {
    const int64_t left = piece->end - range.first, count = std::min(left, range.count);
    visit(piece->file, Range{piece->inFile.first + piece->inFile.count - left, count});
    range = {range.first + count, range.count - count};
  }
}

void Tokens::append(const std::shared_ptr<const TokenFile> &file, Range inFile) {
  if (inFile.count > 0)
    pieces.push_back({file, inFile, size() + inFile.count});
}

void Tokens::append(const Tokens &more) {
  for (const Piece &piece : more.pieces)
    append(piece.file, piece.inFile);
}

Tokens Tokens::slice(Range range) const {
  Tokens part;
  forEachPiece(range, [&](const auto &file, Range inFile) { part.append(file, inFile); });
  return part;
}

void Tokens::read(int64_t first, std::span<int32_t> destination) const {
  forEachPiece({first, std::ssize(destination)}, [&](const auto &file, Range inFile) {
    file->read(inFile.first, destination.first(inFile.count));
    destination = destination.subspan(inFile.count);
  });
}

void Tokens::fetch(Range range) const {
  forEachPiece(range, [](const auto &file, Range inFile) { file->fetch(inFile); });
}

void Tokens::addTo(Digest &digest, int64_t thinning) const {
  constexpr int64_t length = 1024;
  std::vector<int32_t> ids;
  for (const auto &[file, inFile, end] : pieces) {
    digest.add(inFile.first).add(inFile.count);
    const std::vector<Range> ranges = spreadRanges(inFile.count, inFile.count / thinning, length);
    for (const Range range : ranges)
      file->fetch({inFile.first + range.first, range.count});
    for (const Range range : ranges) {
      ids.resize(range.count);
      file->read(inFile.first + range.first, ids);
      for (const int32_t id : ids)
        digest.add(id);
    }
  }
}

} // namespace gptc
