// The header of llm.c's token files is 256 int32: a magic number, a version, the count of tokens,
// and then bytes that llm.c leaves unused.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gptc::llmc {

inline constexpr int64_t headerBytes = 1024;
/// If the token count overflows the third int32, gptc writes 0 there and an int64 at this offset.
inline constexpr size_t longCountOffset = 16;

struct FileKind {
  uint32_t magic;
  int32_t version;
};
inline constexpr FileKind narrow{20240520, 1}, wide{20240801, 7}; ///< Ids of 16 and of 32 bits.

} // namespace gptc::llmc
