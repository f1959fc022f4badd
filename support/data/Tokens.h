// A run of token ids, from a token file or a tokenized text.
#pragma once

#include "support/text/Tokenizer.h"

#include <filesystem>
#include <memory>
#include <span>

namespace gptc {

enum class DataFormat { Text, TokenFile };

/// By the file's name. Throws `InputError` for a format that gptc knows and cannot read.
DataFormat dataFormat(const std::filesystem::path &path);

/// Copies and slices share their storage. Failures throw `InputError`.
class Tokens {
public:
  /// Maps a nanoGPT file: little-endian uint16 ids with no header. Up to 2^27 ids, spread over
  /// the file, are checked against `vocabulary` now, and any others as they are read, so that a
  /// huge file opens quickly.
  static Tokens fromFile(const std::filesystem::path &path, int64_t vocabulary);
  static Tokens fromText(const std::filesystem::path &path, const Tokenizer &tokenizer);

  const std::filesystem::path &path() const;
  int64_t size() const { return std::ssize(ids); }
  Tokens slice(int64_t first, int64_t count) const;

  /// Fills `destination` with the ids from `first` on. Allocates nothing, and leaves no page of a
  /// mapped file resident.
  void read(int64_t first, std::span<int32_t> destination) const;

  /// A hash of the length and the leading ids, to notice that a file has changed.
  uint64_t fingerprint() const;

private:
  struct Storage;

  std::span<const uint16_t> leadingIds() const;
  void checkAhead() const;
  void check(std::span<const uint16_t> part) const;
  void evict(std::span<const uint16_t> part) const;

  std::shared_ptr<const Storage> storage;
  std::span<const uint16_t> ids;
};

} // namespace gptc
