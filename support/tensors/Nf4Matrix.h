// A whole matrix in NF4, in the arrays that bitsandbytes keeps.
#pragma once

#include "support/contract/Nf4.h"
#include "support/tensors/TensorFiles.h"

namespace gptc {

struct Nf4Matrix {
  /// Quantizes a matrix a band of rows at a time. Throws `InputError`, which names `origin`, if a
  /// weight is not finite.
  static Nf4Matrix quantize(int64_t rows, int64_t columns, const TensorFiles::Reader &read,
                            bool doubly, const std::string &origin);

  bool isDoublyQuantized() const { return !scaleCodes.empty(); }
  /// Writes the rows of `part` as `Nf4Row` lays them out.
  void pack(const Rectangle &part, std::span<uint32_t> words) const;
  /// Writes the weights that the codes of `part` stand for.
  void expand(const Rectangle &part, std::span<float> weights) const;

  int64_t rows = 0, columns = 0;
  std::vector<uint8_t> codes = {};
  /// Each block's scale. With double quantization, each group's largest distance from `meanScale`.
  std::vector<float> scales = {};
  std::vector<uint8_t> scaleCodes = {};
  float meanScale = 0;
};

} // namespace gptc
