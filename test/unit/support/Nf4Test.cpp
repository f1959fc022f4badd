// Quantizing, packing and expanding on the host. test/e2e compares the codes with bitsandbytes'.
#include "support/base/Error.h"
#include "support/base/Random.h"
#include "support/tensors/Nf4Matrix.h"

#include <gmock/gmock.h>

namespace gptc {
namespace {

Nf4Matrix quantized(const std::vector<float> &values, int64_t columns, bool doubly) {
  const auto read = [&](const Rectangle &band, std::span<float> into) {
    std::copy_n(&values[band.row * columns], band.size(), into.begin());
  };
  return Nf4Matrix::quantize(std::ssize(values) / columns, columns, read, doubly, "the matrix");
}

std::vector<float> expanded(const Nf4Matrix &matrix, const Rectangle &part) {
  std::vector<float> weights(part.size());
  matrix.expand(part, weights);
  return weights;
}

TEST(Nf4, PutsTheFirstCodeInTheHighHalfAndKeepsZerosZero) {
  std::vector<float> values(128);
  std::ranges::copy(std::array{-2.0F, 2.0F, 0.0F, 0.17F, 1.12F}, values.begin());
  const Nf4Matrix matrix = quantized(values, 64, false);
  // The shares of the scale 2 are -1, 1, 0, 0.085 and 0.56.
  EXPECT_THAT(std::span(matrix.codes).first(3), testing::ElementsAre(0x0F, 0x78, 0xD7));
  EXPECT_THAT(matrix.scales, testing::ElementsAre(2, 0));
  EXPECT_THAT(expanded(matrix, {1, 1, 0, 64}), testing::Each(0));
}

TEST(Nf4, ScalesCodesRiseFromNearlyMinusOneToOne) {
  for (int code = 1; code < 256; ++code)
    EXPECT_LT(nf4ScaleValue(code - 1), nf4ScaleValue(code));
  EXPECT_FLOAT_EQ(nf4ScaleValue(0), -(0.1F + 0.9F * 63.5F / 64));
  EXPECT_EQ(nf4ScaleValue(127), 0);
  EXPECT_FLOAT_EQ(nf4ScaleValue(128), 0.55e-6F);
  EXPECT_EQ(nf4ScaleValue(255), 1);
}

TEST(Nf4, AnyRectangleHoldsWhatTheFlatArraysSay) {
  // More than one band of rows, each of which starts at another place in a byte, block and group.
  constexpr int64_t rows = 1153, columns = 1001;
  std::vector<float> values(rows * columns);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(static_cast<int>(mix64(i) % 2001) - 1000) / (1 + i / 64 % 7);
  for (const bool doubly : {false, true}) {
    const Nf4Matrix matrix = quantized(values, columns, doubly);
    const auto weightAt = [&](int64_t i) {
      const float scale = doubly ? std::fma(nf4ScaleValue(matrix.scaleCodes[i / 64]),
                                            matrix.scales[i / 64 / 256], matrix.meanScale)
                                 : matrix.scales[i / 64];
      return nf4Values[matrix.codes[i / 2] >> (i % 2 ? 0 : 4) & 0xF] * scale;
    };
    for (const Rectangle &part :
         {Rectangle{0, rows, 0, columns}, {15, 40, 333, 334}, {7, 9, 64, 1}}) {
      const std::vector<float> weights = expanded(matrix, part);
      for (int64_t at = 0; at < part.size(); ++at) {
        const int64_t i =
            (part.row + at / part.columns) * columns + part.column + at % part.columns;
        ASSERT_EQ(weights[at], weightAt(i)) << i;
        // The widest gap between two codes is 0.304 of a scale.
        ASSERT_NEAR(weights[at], values[i], 0.152 * 1000 / (1 + i / 64 % 7) + 5) << i;
      }
    }
  }
}

TEST(Nf4, RefusesAWeightThatIsNotFinite) {
  for (const float bad : {NAN, -INFINITY})
    EXPECT_THAT([&] { quantized({1, bad, 3, 4}, 2, true); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr("the matrix has a value")));
}

} // namespace
} // namespace gptc
