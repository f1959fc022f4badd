// The only arithmetic loop that is compiled into the runtime library itself. It is memory-bound, so
// the four-float vectors of every baseline instruction set are enough.
#pragma once

#include <cstdint>
#include <cstring>

namespace gptc::cpu {

/// total[i] += row[i] for each i below `count`.
inline void addRow(float *total, const float *row, int64_t count) {
  using Quad = float __attribute__((vector_size(16)));
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    Quad sum, term;
    std::memcpy(&sum, total + i, sizeof sum);
    std::memcpy(&term, row + i, sizeof term);
    sum += term;
    std::memcpy(total + i, &sum, sizeof sum);
  }
  for (; i < count; ++i)
    total[i] += row[i];
}

} // namespace gptc::cpu
