// Writes token files with llm.c's header.
#pragma once

#include "support/system/Files.h"

#include <span>

namespace gptc {

/// From 2^31 tokens up the count is 0, and the true one is an int64 at byte 16.
std::string tokenFileHeader(int64_t vocabulary, int64_t count);

/// Where the header, in bytes that llm.c leaves unused, may hold a line of text.
inline constexpr size_t tokenFileNoteOffset = 32;

/// Nothing is left of a file that was not finished and renamed. Throws `RunError`.
class TokenWriter {
public:
  TokenWriter(std::filesystem::path path, int64_t vocabulary);
  TokenWriter(const TokenWriter &) = delete;
  TokenWriter &operator=(const TokenWriter &) = delete;
  ~TokenWriter();

  void append(std::span<const int32_t> ids);
  int64_t count() const { return written; }
  /// Returns the whole file under a temporary name, beside `path`.
  const std::filesystem::path &finish(std::string_view note = {});

private:
  void writeAt(int64_t offset, const void *bytes, size_t size);
  [[noreturn]] void fail() const;

  std::filesystem::path path, temporary;
  int64_t vocabulary, written = 0;
  Descriptor file;
};

} // namespace gptc
