// Processes eight bytes at a time, with the CPU's CRC instruction if it has one, else with tables.
#include "support/base/Crc32c.h"

#include <array>
#include <cstring>

namespace gptc {

/// Entry [k][b] is the remainder of byte b followed by k zero bytes.
static constexpr auto tables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto &table : tables) {
      for (int bit = 0; bit < 8; ++bit)
        remainder = remainder >> 1 ^ (remainder & 1 ? 0x82F63B78 : 0);
      table[byte] = remainder;
    }
  }
  return tables;
}();

static uint64_t takeWord(std::string_view &bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes.data(), sizeof word);
  bytes.remove_prefix(sizeof word);
  return word;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] static uint32_t takeWords(std::string_view &bytes, uint64_t state) {
  std::string_view rest = bytes;
  while (rest.size() >= 8)
    state = __builtin_ia32_crc32di(state, takeWord(rest));
  bytes = rest;
  return static_cast<uint32_t>(state);
}
#endif

uint32_t crc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
#ifdef __x86_64__
  // Short inputs always use the tables, so that the table path is tested on every machine.
  if (bytes.size() >= 64 && __builtin_cpu_supports("sse4.2"))
    state = takeWords(bytes, state);
#endif
  while (bytes.size() >= 8) {
    const uint64_t word = takeWord(bytes) ^ state;
    state = 0;
    for (int i = 0; i < 8; ++i)
      state ^= tables[7 - i][word >> 8 * i & 0xFF];
  }
  for (const char byte : bytes)
    state = state >> 8 ^ tables[0][(state ^ byte) & 0xFF];
  return ~state;
}

} // namespace gptc
