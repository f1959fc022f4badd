#include "support/contract/Nf4.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace gptc {

namespace {

struct Nf4Tables {
  Nf4Tables() {
    for (int byte = 0; byte < 256; ++byte) {
      pairs[byte] = {nf4Values[byte >> 4], nf4Values[byte & 0xF]};
      scales[byte] = nf4ScaleValue(byte);
    }
  }

  std::array<float, 2> pairs[256];
  float scales[256];
};

} // namespace

void Nf4Row::expand(const uint32_t *row, int first, int count, float *weights) const {
  static const Nf4Tables tables;
  using Quad = float __attribute__((vector_size(16)));
  const auto start = static_cast<int>(row[0]);
  const uint32_t *codes = row + codesAt();
  const auto *bytes = reinterpret_cast<const uint8_t *>(codes);
  for (int column = first; column < first + count;) {
    const int end = std::min(first + count, column + nf4Block - (start + column) % nf4Block);
    const float scale = scaleOf(
        column, start, [&](int at) { return row[at]; },
        [&](int at) { return std::bit_cast<float>(row[at]); },
        [](int code) { return tables.scales[code]; });
    const auto expandUpTo = [&](int last) {
      for (; column < last; ++column)
        *weights++ = nf4Values[codeIn(codes[column / 8], column)] * scale;
    };
    expandUpTo(column + column % 2);
    for (; column + 4 <= end; column += 4, weights += 4) {
      const auto &low = tables.pairs[bytes[column / 2]],
                 &high = tables.pairs[bytes[column / 2 + 1]];
      const Quad four = Quad{low[0], low[1], high[0], high[1]} * scale;
      std::memcpy(weights, &four, sizeof four);
    }
    expandUpTo(end);
  }
}

} // namespace gptc
