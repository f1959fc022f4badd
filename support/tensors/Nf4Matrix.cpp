#include "support/tensors/Nf4Matrix.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/KernelShapes.h"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

namespace gptc {

namespace {

constexpr int64_t blocksPerGroup = nf4Group / nf4Block;

float largestMagnitude(std::span<const float> values) {
  uint32_t largest = 0; // Magnitudes sort as their bits do, and a NaN sorts last.
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU);
  return std::bit_cast<float>(largest);
}

float inverseOf(float scale) { return scale > 1e-37F ? 1 / scale : 0; }

/// Gives each weight of a block the nearest code, and returns the block's scale.
float quantizeBlock(std::span<const float> weights, uint8_t *bytes) {
  const float scale = largestMagnitude(weights), inverse = inverseOf(scale);
  std::array<float, nf4Block> shares{};
  std::ranges::transform(weights, shares.begin(), [&](float each) { return each * inverse; });
  std::array<int32_t, nf4Block> codes{};
  for (int code = 1; code < 16; ++code)
    for (int i = 0; i < nf4Block; ++i)
      codes[i] += shares[i] > (nf4Values[code - 1] + nf4Values[code]) / 2;
  for (size_t i = 0; i < weights.size(); i += 2)
    bytes[i / 2] = static_cast<uint8_t>(codes[i] << 4 | codes[i + 1]);
  return scale;
}

void quantizeScales(Nf4Matrix &matrix) {
  std::array<float, 255> bounds;
  for (int code = 0; code < std::ssize(bounds); ++code)
    bounds[code] = (nf4ScaleValue(code) + nf4ScaleValue(code + 1)) / 2;
  std::vector<float> distances = std::exchange(matrix.scales, {});
  matrix.meanScale = static_cast<float>(std::accumulate(distances.begin(), distances.end(), 0.0) /
                                        static_cast<double>(distances.size()));
  for (float &each : distances)
    each -= matrix.meanScale;
  for (int64_t first = 0; first < std::ssize(distances); first += blocksPerGroup) {
    const auto group = std::span(distances).subspan(
        first, std::min(blocksPerGroup, std::ssize(distances) - first));
    const float inverse = inverseOf(matrix.scales.emplace_back(largestMagnitude(group)));
    for (const float each : group)
      matrix.scaleCodes.push_back(std::ranges::lower_bound(bounds, each * inverse) -
                                  bounds.begin());
  }
}

/// Copies the entries of `all` that describe the weights from `first` to `last`, of which each
/// entry describes `each`.
template <typename T>
void copyTouched(const std::vector<T> &all, int64_t each, int64_t first, int64_t last, void *to) {
  std::memcpy(to, &all[first / each], (last / each - first / each + 1) * sizeof(T));
}

} // namespace

Nf4Matrix Nf4Matrix::quantize(int64_t rows, int64_t columns, const TensorFiles::Reader &read,
                              bool doubly, const std::string &origin) {
  Nf4Matrix matrix{rows, columns, std::vector<uint8_t>(ceilDiv(rows * columns, 2))};
  const int64_t bandRows = roundUp(Rectangle{0, rows, 0, columns}.bandRows(), nf4Block);
  std::vector<float> band;
  for (int64_t row = 0; row < rows; row += bandRows) {
    const Rectangle part{row, std::min(bandRows, rows - row), 0, columns};
    band.resize(part.size());
    read(part, band);
    for (int64_t first = 0; first < part.size(); first += nf4Block)
      matrix.scales.push_back(quantizeBlock(
          std::span(band).subspan(first, std::min<int64_t>(nf4Block, part.size() - first)),
          &matrix.codes[(row * columns + first) / 2]));
  }
  if (!std::isfinite(largestMagnitude(matrix.scales)))
    throw InputError(strFormat("{} has a value that is not finite", origin));
  if (doubly)
    quantizeScales(matrix);
  return matrix;
}

void Nf4Matrix::pack(const Rectangle &part, std::span<uint32_t> words) const {
  const Nf4Row layout{static_cast<int>(part.columns), isDoublyQuantized()};
  std::ranges::fill(words, 0);
  for (int64_t index = 0; index < part.rows; ++index) {
    uint32_t *row = &words[index * layout.words()];
    const int64_t first = (part.row + index) * columns + part.column;
    const int64_t last = first + part.columns - 1;
    row[0] = first % nf4Group;
    if (layout.doubly) {
      row[Nf4Row::meanAt] = std::bit_cast<uint32_t>(meanScale);
      copyTouched(scales, nf4Group, first, last, row + Nf4Row::groupsAt);
      copyTouched(scaleCodes, nf4Block, first, last, row + layout.scalesAt());
    } else {
      copyTouched(scales, nf4Block, first, last, row + layout.scalesAt());
    }
    auto *bytes = reinterpret_cast<uint8_t *>(row + layout.codesAt());
    if (first % 2 == 0)
      copyTouched(codes, 2, first, last, bytes);
    for (int64_t at = first; first % 2 == 1 && at <= last; at += 2)
      *bytes++ =
          static_cast<uint8_t>(codes[at / 2] << 4 | (at < last ? codes[at / 2 + 1] >> 4 : 0));
  }
}

void Nf4Matrix::expand(const Rectangle &part, std::span<float> weights) const {
  const Nf4Row layout{static_cast<int>(part.columns), isDoublyQuantized()};
  std::vector<uint32_t> words(layout.words());
  for (int64_t index = 0; index < part.rows; ++index) {
    pack({part.row + index, 1, part.column, part.columns}, words);
    layout.expand(words.data(), 0, layout.columns, &weights[index * part.columns]);
  }
}

} // namespace gptc
