// Casts to FP8 against the host's, and the three products of a projection against float64.
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/cuda/QuantizeKernels.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

using enum ElementType;

TEST(Fp8Codes, RoundTripAndSaturate) {
  for (const ElementType type : {E4M3, E5M2})
    for (int bits = 0; bits < 256; ++bits)
      if (const float value = fromFloat8(bits, type); std::isfinite(value))
        EXPECT_EQ(toFloat8(value, type), bits);
  EXPECT_EQ(fromFloat8(toFloat8(1e9F, E4M3), E4M3), 448);
  EXPECT_EQ(fromFloat8(toFloat8(-INFINITY, E5M2), E5M2), -57344);
  EXPECT_EQ(fromFloat8(toFloat8(17, E4M3), E4M3), 16);
  EXPECT_EQ(fromFloat8(toFloat8(19, E4M3), E4M3), 20);
  EXPECT_EQ(fromFloat8(1, E4M3), 0x1p-9F);
  EXPECT_TRUE(std::isnan(fromFloat8(toFloat8(NAN, E4M3), E4M3)));
}

class Fp8Test : public DeviceFixture {
protected:
  void SetUp() override {
    if (builtSm < 89)
      GTEST_SKIP() << "FP8 needs sm_89";
  }

  /// Casts a matrix of every size of value up to `largest`, and returns the scale.
  template <ElementType Type>
  float checkCast(float largest) {
    constexpr int64_t rows = 144, columns = 272, stride = 280;
    std::vector<float> values = randomFloats(rows * stride);
    for (int64_t i = 0; i < rows * stride; ++i)
      values[i] = fromStored(toStored<BFloat16>(std::ldexp(values[i] * largest, -(i % 37))));
    auto *straight = allocate<uint8_t>(rows * columns), *turned = allocate<uint8_t>(rows * columns);
    float *scale = allocate(1);
    run(*makeQuantize<Type, true>(*device, {columns, stride, BF16, Type, true, true}), rows,
        {uploadAs<BFloat16>(values), upload(std::vector{largest})}, {straight, turned, scale});
    const float found = download(scale, 1).front();
    if (std::isnan(found))
      return found;

    std::vector<uint8_t> expected(rows * columns), transposed(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i)
      transposed[i % columns * rows + i / columns] = expected[i] =
          toFloat8(values[i / columns * stride + i % columns] / found, Type);
    EXPECT_TRUE(download(straight, rows * columns) == expected);
    EXPECT_TRUE(download(turned, rows * columns) == transposed);
    run(*makeQuantize<Type, false>(*device, {rows, rows, Type, Type, false, true}), columns,
        {turned}, {straight = allocate<uint8_t>(rows * columns)});
    EXPECT_TRUE(download(straight, rows * columns) == expected);
    return found;
  }

  /// The operands are small whole numbers, so that even FP8's narrow sums are exact.
  template <typename Out>
  void checkProduct(ElementType typeA, bool bias, int64_t strideBias, bool accumulate) {
    constexpr int64_t m = 48, n = 80, k = 272;
    const MatmulShape shape{m,     n,         k,    false,      true,  k,
                            k,     n,         bias, accumulate, typeA, elementTypeOf<Out>,
                            false, strideBias};
    const auto draw = [&](int64_t count, ElementType type) {
      std::vector<uint8_t> codes(count);
      for (uint8_t &code : codes)
        code = toFloat8(static_cast<float>(std::uniform_int_distribution(-3, 3)(generator)), type);
      return codes;
    };
    const std::vector<uint8_t> a = draw(m * k, typeA), b = draw(n * k, E4M3);
    const std::vector<float> addend = randomFloats<Out>(m * n);
    std::vector<double> expected(m * n);
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t j = 0; j < k; ++j)
        expected[i] +=
            fromFloat8(a[i / n * k + j], typeA) * fromFloat8(b[i % n * k + j], E4M3) / 32;
      expected[i] += shape.addsRow() ? addend[i % n] : bias || accumulate ? addend[i] : 0;
    }
    std::vector<const void *> inputs{upload(a), upload(b)};
    if (bias)
      inputs.push_back(uploadAs<Out>(addend));
    inputs.insert(inputs.end(), {upload(std::vector{0x1p-8F}), upload(std::vector{8.0F})});
    Out *result = uploadAs<Out>(addend);
    run(*makeMatmul<Out>(*device, shape), m, inputs, std::vector<void *>{result},
        cudaWorkspaceBytes(shape));
    expectClose(downloadFloats(result, m * n), expected, 2 * roundingOf<Out>);
  }
};

TEST_F(Fp8Test, TheScaleIsTheSmallestPowerOfTwoThatFits) {
  EXPECT_EQ(checkCast<E4M3>(448), 1);
  EXPECT_EQ(checkCast<E4M3>(450), 2);
  EXPECT_EQ(checkCast<E5M2>(0x1p-20F), 0x1p-35F);
  EXPECT_EQ(checkCast<E5M2>(0), 0x1p-63F);
  EXPECT_TRUE(std::isnan(checkCast<E4M3>(INFINITY)));
}

TEST_F(Fp8Test, EachProductOfAProjection) {
  checkProduct<BFloat16>(E4M3, /*bias=*/true, 0, /*accumulate=*/false);
  checkProduct<BFloat16>(E4M3, /*bias=*/true, 80, /*accumulate=*/false);
  checkProduct<BFloat16>(E5M2, /*bias=*/false, 0, /*accumulate=*/false);
  checkProduct<float>(E5M2, /*bias=*/false, 0, /*accumulate=*/true);
}

} // namespace
} // namespace gptc::cuda
