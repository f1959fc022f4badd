#include "support/tensors/ScaledBlocks.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Float8.h"
#include "support/contract/KernelShapes.h"

#include <array>
#include <cmath>

namespace gptc {

namespace {

using SharedFiles = std::shared_ptr<const TensorFiles>;

constexpr int64_t mxfp4Block = 32;

/// The blocks of `rows` by `columns` that `part` touches.
Rectangle blocksUnder(const Rectangle &part, int64_t rows, int64_t columns) {
  const int64_t row = part.row / rows, column = part.column / columns;
  return {row, ceilDiv(part.row + part.rows, rows) - row, column,
          ceilDiv(part.column + part.columns, columns) - column};
}

TensorFiles::Reader mxfp4Reader(const SharedFiles &saved, const std::string &blocks,
                                const std::string &scales) {
  static constexpr float e2m1[] = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                   -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  return [=](const Rectangle &part, std::span<float> values) {
    const Rectangle pairs = blocksUnder(part, 1, 2), touched = blocksUnder(part, 1, mxfp4Block);
    const std::vector<uint8_t> codes = saved->bytesOf(blocks, pairs);
    std::vector<float> factors;
    for (const uint8_t exponent : saved->bytesOf(scales, touched))
      factors.push_back(std::ldexp(1.0F, exponent - 127));
    float *next = values.data();
    for (int64_t row = 0; row < part.rows; ++row) {
      for (int64_t column = part.column; column < part.column + part.columns; ++column) {
        const uint8_t pair = codes[row * pairs.columns + column / 2 - pairs.column];
        *next++ = e2m1[column % 2 ? pair >> 4 : pair & 0xF] *
                  factors[row * touched.columns + column / mxfp4Block - touched.column];
      }
    }
  };
}

TensorFiles::Reader fp8Reader(const SharedFiles &saved, const std::string &tensor,
                              const std::string &scales, int64_t blockRows, int64_t blockColumns) {
  static const auto e4m3 = [] {
    std::array<float, 256> table{};
    for (int code = 0; code < 256; ++code)
      table[code] = fromFloat8(code, ElementType::E4M3);
    return table;
  }();
  return [=](const Rectangle &part, std::span<float> values) {
    const Rectangle touched = blocksUnder(part, blockRows, blockColumns);
    const std::vector<uint8_t> codes = saved->bytesOf(tensor, part);
    std::vector<float> factors(touched.size());
    saved->read(scales, touched, factors);
    for (int64_t row = 0, at = 0; row < part.rows; ++row) {
      const float *factor =
          &factors[((part.row + row) / blockRows - touched.row) * touched.columns];
      for (int64_t block = touched.column, column = 0; column < part.columns; ++block, ++factor)
        for (const int64_t end = std::min((block + 1) * blockColumns - part.column, part.columns);
             column < end; ++column, ++at)
          values[at] = e4m3[codes[at]] * *factor;
    }
  };
}

} // namespace

void expandMxfp4(TensorFiles &files) {
  constexpr std::string_view suffix = "_blocks";
  SharedFiles saved;
  for (const auto &[blocks, shape] : TensorShapes(files.shapes())) {
    if (!blocks.ends_with(suffix) || files.typeOf(blocks) != "U8")
      continue;
    const std::string tensor = blocks.substr(0, blocks.size() - suffix.size());
    const std::string scales = tensor + "_scales";
    if (shape.size() != 3 || shape[2] != mxfp4Block / 2 || Rectangle::whole(shape).size() == 0)
      throw InputError(strFormat("{}: tensor '{}' has the shape {}, expected MXFP4's "
                                 "[rows, blocks, 16]",
                                 files.origin(), blocks, formatShape(shape)));
    if (const std::vector expected{shape[0], shape[1]};
        files.typeOf(scales) != "U8" || files.shapes().at(scales) != expected)
      throw InputError(strFormat("{}: tensor '{}' needs '{}', of type U8 and shape {}",
                                 files.origin(), blocks, scales, formatShape(expected)));
    if (!saved)
      saved = std::make_shared<const TensorFiles>(files);
    files.compute(tensor, {shape[0], shape[1] * mxfp4Block}, {mxfp4Reader(saved, blocks, scales)});
    files.hide(blocks);
    files.hide(scales);
  }
}

void expandFp8(TensorFiles &files, int64_t blockRows, int64_t blockColumns) {
  const auto saved = std::make_shared<const TensorFiles>(files);
  for (const auto &[tensor, shape] : saved->shapes()) {
    if (tensor.ends_with("activation_scale")) // gptc does not quantize this model's activations.
      files.hide(tensor);
    if (saved->typeOf(tensor) != "F8_E4M3" || shape.size() != 2 || std::ranges::min(shape) == 0)
      continue;
    const std::string scales = tensor + "_scale_inv";
    const std::vector expected{ceilDiv(shape[0], blockRows), ceilDiv(shape[1], blockColumns)};
    const auto found = saved->shapes().find(scales);
    const bool single =
        found != saved->shapes().end() && Rectangle::whole(found->second).size() == 1;
    if (!single && (found == saved->shapes().end() || found->second != expected))
      throw InputError(strFormat("{}: tensor '{}' is FP8 in blocks of {} x {}, so it needs '{}', "
                                 "of shape {}",
                                 files.origin(), tensor, blockRows, blockColumns, scales,
                                 formatShape(expected)));
    files.compute(tensor, shape,
                  {fp8Reader(saved, tensor, scales, single ? shape[0] : blockRows,
                             single ? shape[1] : blockColumns)});
    files.hide(scales);
  }
}

} // namespace gptc
