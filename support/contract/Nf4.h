// NF4, as bitsandbytes defines it, and the packed rows in which a program holds it.
//
// A flattened matrix is cut into blocks of 64 weights. Each weight is a 4-bit code for its share of
// the block's scale. With double quantization, a scale is itself an 8-bit code, for its distance
// from the mean scale as a share of the largest such distance in a group of 256 blocks.
#pragma once

#include "support/base/HostDevice.h"
#include "support/contract/Fields.h"
#include "support/contract/Target.h"

#include <cmath>
#include <cstdint>

namespace gptc {

enum class Quantization { None, Nf4, DoubleNf4 };

inline constexpr int nf4Block = 64, nf4Group = 256 * nf4Block;

/// What each 4-bit code stands for.
inline constexpr float nf4Values[16] = {-1.0F,         -0.696192801F, -0.525073051F,  -0.394917488F,
                                        -0.284441382F, -0.18477343F,  -0.0910500363F, 0.0F,
                                        0.0795802996F, 0.160930201F,  0.246112302F,   0.337915242F,
                                        0.440709829F,  0.562617004F,  0.722956836F,   1.0F};

/// What each 8-bit code of a scale stands for, in ascending order: 0, 1, and
/// ±10^(e - 6) (0.1 + 0.9 (j + ½) / 2^e) for e up to 6 and j below 2^e. It is one division of exact
/// numbers, so every target gets the same bits.
GPTC_HOST_DEVICE inline float nf4ScaleValue(int code) {
  const int distance = code < 127 ? 127 - code : code - 127;
  if (distance == 0 || distance == 128)
    return distance == 0 ? 0.0F : 1.0F;
  int power = 1, divisor = 20'000'000;
  for (; 2 * power <= distance; power *= 2)
    divisor /= 5;
  const int dividend = 2 * power + 9 * (2 * (distance - power) + 1);
  return static_cast<float>(code < 127 ? -dividend : dividend) / static_cast<float>(divisor);
}

/// The layout of a packed row, in 32-bit words. Blocks and groups run on from one row of a matrix
/// into the next, so a row carries every scale that it touches. Ranks can then split a matrix
/// anywhere, and still hold the numbers that one device would.
///
///   the position of the row's first weight in its group
///   with double quantization: the mean scale, each group's f32 distance, and each block's code
///   without: each block's f32 scale
///   the weights' codes, with the first of a pair in a byte's high half
struct Nf4Row {
  int columns;
  bool doubly;

  /// The most runs of `length` that the row can touch.
  GPTC_HOST_DEVICE constexpr int touched(int length) const {
    return (columns + length - 2) / length + 1;
  }
  static constexpr int meanAt = 1, groupsAt = 2;
  GPTC_HOST_DEVICE constexpr int scalesAt() const {
    return doubly ? groupsAt + touched(nf4Group) : 1;
  }
  GPTC_HOST_DEVICE constexpr int codesAt() const {
    return scalesAt() + (doubly ? (touched(nf4Block) + 3) / 4 : touched(nf4Block));
  }
  GPTC_HOST_DEVICE constexpr int words() const { return codesAt() + (columns + 7) / 8; }

  /// The scale of a column. `wordAt(i)` and `floatAt(i)` read the row, whose first word is `start`,
  /// and `scaleValue` is `nf4ScaleValue` or a table of it.
  template <typename WordAt, typename FloatAt, typename ScaleValue>
  GPTC_HOST_DEVICE float scaleOf(int column, int start, WordAt wordAt, FloatAt floatAt,
                                 ScaleValue scaleValue) const {
    const int block = (start % nf4Block + column) / nf4Block;
    if (!doubly)
      return floatAt(scalesAt() + block);
    const int code = static_cast<int>(wordAt(scalesAt() + block / 4) >> block % 4 * 8 & 0xFF);
    return fmaf(scaleValue(code), floatAt(groupsAt + (start + column) / nf4Group), floatAt(meanAt));
  }

  /// The code of a column, from the word that holds it.
  GPTC_HOST_DEVICE static int codeIn(uint32_t word, int column) {
    return static_cast<int>(word >> (column % 8 ^ 1) * 4 & 0xF);
  }

  /// Writes `count` weights of a row, from column `first` on.
  void expand(const uint32_t *row, int first, int count, float *weights) const;
};

/// Expands `columns` columns, from `first` on, of packed rows that have `packs` columns.
/// Input: the packed rows. Output: the matrix. Both are dense.
struct DequantizeShape {
  int32_t packs, first, columns;
  bool doubly;
  ElementType type;

  GPTC_FIELDS(packs, first, columns, doubly, type)

  GPTC_HOST_DEVICE Nf4Row row() const { return {packs, doubly}; }
};

} // namespace gptc
