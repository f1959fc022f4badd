// One mapped file of token ids.
#pragma once

#include "support/data/IdLayout.h"
#include "support/data/RandomAccessFile.h"

#include <optional>
#include <span>

namespace gptc {

/// Ids must be below `size`.
struct IdLimit {
  int64_t size;
  std::string advice; ///< Appended to the error message for an id out of range.
};

/// Failures throw `InputError`.
class TokenFile {
public:
  /// Reads ids as `layout` says. Without a layout, follows the llm.c header, or assumes bare
  /// uint16.
  TokenFile(const std::filesystem::path &path, IdLimit limit,
            const std::optional<IdLayout> &layout = {}, std::string knownHash = {});

  int64_t size() const { return layout.count; }
  int64_t bytes() const { return std::ssize(file.bytes()); }
  IdType type() const { return layout.type; }

  /// The hash of the whole file. Reads the file, unless `isHashKnown`.
  const std::string &hash() const;
  bool isHashKnown() const { return hashWasGiven; }

  /// Checks about `budget` ids, spread over the file, so that a huge file still opens quickly.
  void checkAhead(int64_t budget) const;

  /// Checks the ids from `first` on, and copies them. Allocates nothing, and leaves no page
  /// resident. Throws `RunError` if the file has changed since it was opened.
  void read(int64_t first, std::span<int32_t> destination) const;
  /// Starts reading the ids in `range` from the disk.
  void fetch(Range range) const { file.fetch(bytesOf(range)); }

private:
  std::string_view bytesOf(Range range) const;
  void check(Range range) const;

  RandomAccessFile file;
  IdLimit limit;
  IdLayout layout;
  const bool hashWasGiven;
  mutable std::string wholeHash;
};

} // namespace gptc
