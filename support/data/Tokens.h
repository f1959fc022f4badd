// A run of token ids that may span many files.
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
  /// Starts reading them from the disk. Allocates nothing.
  void fetch(Range range) const;

  /// Adds each file's bounds, and the ids at its ends and, in all, one in `thinning` between.
  void addTo(Digest &digest, int64_t thinning) const;

  struct Piece {
    std::shared_ptr<const TokenFile> file;
    Range inFile;
    int64_t end; ///< Among these tokens.
  };
  /// What each file contributes, in order.
  std::span<const Piece> parts() const { return pieces; }

private:
  void append(const std::shared_ptr<const TokenFile> &file, Range inFile);
  /// Calls `visit` with each file that holds some of `range`, and where in the file that is.
  template <typename Visit>
  void forEachPiece(Range range, const Visit &visit) const;

  std::vector<Piece> pieces; ///< None is empty.
};

} // namespace gptc
