// The counter-based generator behind dropout and initialisation. A value depends only on the seed,
// the step, the site and the element's position in the global batch, so every parallel layout and
// every target draws the same values. The costly 64-bit mixing happens once per row; each element
// then needs only 32-bit operations, which vectorise.
#pragma once

#include "support/base/HostDevice.h"

#include <cstdint>

namespace gptc {

/// The contents of the `random` input.
struct RandomKey {
  uint32_t seedLow, seedHigh;
  uint32_t step;        ///< From 1; 0 while initialising.
  uint32_t firstSample; ///< The micro-batch's first sequence within the global batch.
  uint32_t tensorRank = 0;
};

/// The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit.
GPTC_HOST_DEVICE constexpr uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

/// The key of one row of a micro-batch in which each sequence has `rowsPerSample` rows.
/// `key` points to the words of a `RandomKey`.
GPTC_HOST_DEVICE inline uint64_t rowKey(const int32_t *key, uint32_t site, int64_t row,
                                        int64_t rowsPerSample) {
  const auto word = [key](int i) { return uint64_t{static_cast<uint32_t>(key[i])}; };
  const uint64_t golden = 0x9E3779B97F4A7C15ULL;
  const uint64_t seed = mix64((word(1) << 32 | word(0)) + golden);
  const uint64_t stream = mix64(seed ^ (word(2) << 32 | site));
  return mix64(stream + golden * (word(3) * rowsPerSample + row));
}

/// Tensor rank t's part of a tensor starts at row + t × rankRows, and column + t × rankColumns.
/// If each sequence is cut into `sampleParts`, the tensor has one part of each, and the key's
/// `firstSample` counts parts.
struct RandomSlice {
  int64_t row, rankRows, column, rankColumns, sampleParts = 1;
};

inline constexpr uint32_t columnStep = 0x9E3779B9U;

/// The key of one row of a tensor rank's slice of a tensor. With this key, columns are numbered
/// from the slice's first column.
GPTC_HOST_DEVICE inline uint64_t rowKey(const int32_t *key, uint32_t site, int64_t row,
                                        int64_t rowsPerSample, RandomSlice slice) {
  row += slice.row + key[4] * slice.rankRows;
  if (slice.sampleParts > 1)
    row += row / rowsPerSample * (slice.sampleParts - 1) * rowsPerSample;
  const uint64_t whole = rowKey(key, site, row, rowsPerSample);
  // `randomBits` adds column × columnStep to the key's low half, so the slice's column offset can
  // be folded into the key here.
  const auto column = static_cast<uint32_t>(slice.column + key[4] * slice.rankColumns);
  return whole >> 32 << 32 | (static_cast<uint32_t>(whole) + column * columnStep);
}

/// Converts this rank's `row`, which belongs to sequence `sample`, to its index in the unsplit
/// tensor. Each of `parts` holds `rowsPerSample` consecutive rows of every sequence, and the key's
/// last word says which part this is.
GPTC_HOST_DEVICE inline int64_t wholeRow(const int32_t *key, int64_t row, int64_t sample,
                                         int64_t rowsPerSample, int32_t parts) {
  return parts == 1 ? row : row + (sample * (parts - 1) + key[4]) * rowsPerSample;
}

/// 32 random bits for a column of a row. `Words` is uint32_t or a vector of them.
template <typename Words>
GPTC_HOST_DEVICE inline Words randomBits(uint64_t key, Words column) {
  Words x = column * columnStep + static_cast<uint32_t>(key);
  x = (x ^ (x >> 16)) * 0x7FEB352DU;
  x = x ^ static_cast<uint32_t>(key >> 32);
  x = (x ^ (x >> 15)) * 0x846CA68BU;
  x = (x ^ (x >> 16)) * 0x85EBCA6BU;
  return x ^ (x >> 13);
}

/// Uniform on [0, 1) in steps of 2^-24. Each target's vector form must give exactly this.
GPTC_HOST_DEVICE inline float uniform(uint64_t key, uint32_t column) {
  return static_cast<float>(randomBits(key, column) >> 8) * 0x1p-24F;
}

} // namespace gptc
