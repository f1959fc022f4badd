// Writes token files with llm.c's header.
#pragma once

#include "support/system/Files.h"

#include <span>

namespace gptc {

std::string tokenFileHeader(int64_t vocabulary, int64_t count);

/// The offset of an optional line of text in the header, in bytes that llm.c leaves unused.
inline constexpr size_t tokenFileNoteOffset = 32;

/// Deletes its file on destruction, unless the caller has finished and renamed it. Throws
/// `RunError`.
class TokenWriter {
public:
  TokenWriter(std::filesystem::path path, int64_t vocabulary);
  TokenWriter(const TokenWriter &) = delete;
  TokenWriter &operator=(const TokenWriter &) = delete;
  ~TokenWriter();

  void append(std::span<const int32_t> ids);
  int64_t count() const { return written; }
  /// Completes the file and returns its temporary path, beside `path`, for the caller to rename.
  const std::filesystem::path &finish(std::string_view note = {});

private:
  void writeAt(int64_t offset, const void *bytes, size_t size);
  [[noreturn]] void fail() const;

  std::filesystem::path path, temporary;
  int64_t vocabulary, written = 0;
  Descriptor file;
};

} // namespace gptc
