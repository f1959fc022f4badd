// What the runtime library itself does with elements, whose type it learns at run time. Its loops
// are memory-bound, so the four-float vectors of every baseline instruction set are enough.
#pragma once

#include "support/contract/Target.h"

#include <cstdint>
#include <cstring>

namespace gptc::cpu {

inline void *advance(void *data, int64_t bytes) { return static_cast<char *>(data) + bytes; }
inline const void *advance(const void *data, int64_t bytes) {
  return static_cast<const char *>(data) + bytes;
}
template <typename Void>
Void *advance(Void *data, int64_t elements, ElementType type) {
  return advance(data, elements * elementBytes(type));
}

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

/// `type` is F32 or BF16.
inline void addRow(float *total, const void *row, int64_t count, ElementType type) {
  if (type == ElementType::F32)
    return addRow(total, static_cast<const float *>(row), count);
  for (int64_t i = 0; i < count; ++i)
    total[i] += __builtin_bit_cast(float, uint32_t{static_cast<const uint16_t *>(row)[i]} << 16);
}

} // namespace gptc::cpu
