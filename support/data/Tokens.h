// A sequence of token ids that may span many files.
#pragma once

#include "support/base/Digest.h"
#include "support/data/TokenFile.h"

#include <memory>

namespace gptc {

/// Copies and slices share the files.
class Tokens {
public:
  Tokens() = default;
  explicit Tokens(const std::shared_ptr<const TokenFile> &file) { append(file, {0, file->size()}); }

  int64_t size() const { return pieces.empty() ? 0 : pieces.back().end; }
  void append(const Tokens &more);
  Tokens slice(Range range) const;

  /// Fills `destination` with the ids from `first` on. Allocates nothing, and leaves no page
  /// resident. Throws `InputError` for an id outside the vocabulary.
  void read(int64_t first, std::span<int32_t> destination) const;
  /// Starts reading the ids in `range` from the disk. Allocates nothing.
  void fetch(Range range) const;

  /// Hashes into `digest` each piece's bounds and a sample of its ids: both ends, and about one id
  /// in `thinning` overall.
  void addTo(Digest &digest, int64_t thinning) const;

  struct Piece {
    std::shared_ptr<const TokenFile> file;
    Range inFile;
    int64_t end; ///< The piece's end position within this `Tokens`.
  };
  /// What each file contributes, in order.
  std::span<const Piece> parts() const { return pieces; }

private:
  void append(const std::shared_ptr<const TokenFile> &file, Range inFile);
  /// Calls `visit` with each file that holds some of `range`, and where in the file that is.
  template <typename Visit>
  void forEachPiece(Range range, const Visit &visit) const;

  std::vector<Piece> pieces; ///< No piece is empty.
};

} // namespace gptc
