// The headers of token files, as tests write them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

namespace gptc {

template <typename Number>
std::string withNumber(std::string bytes, size_t offset, Number number) {
  std::memcpy(&bytes[offset], &number, sizeof number);
  return bytes;
}

inline std::string llmcHeader(int32_t magic, int32_t version, int32_t count) {
  const int32_t words[256] = {magic, version, count};
  return {reinterpret_cast<const char *>(words), sizeof words};
}

} // namespace gptc
