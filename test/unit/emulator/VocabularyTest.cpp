// The parts of the generated kernels' vocabulary that the host can call directly.
#include "runtime/cuda/Rows.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

TEST(MathTest, VectorsAndScalarsMatchTheStandardLibrary) {
  const Vector<float, 2> x{0.5F, 2};
  const auto expect = [](Vector<float, 2> lanes, float scalar, double first, double second) {
    expectClose({lanes[0], lanes[1], scalar}, {first, second, second}, 2e-7);
  };
  expect(math::exp(x), math::exp(2.0F), std::exp(0.5), std::exp(2.0));
  expect(math::fastExp(x), math::fastExp(2.0F), std::exp(0.5), std::exp(2.0));
  expect(math::fastDivide(x, x * x), math::fastDivide(2.0F, 4.0F), 2, 0.5);
  expect(math::log(x), math::log(2.0F), std::log(0.5), std::log(2.0));
  expect(math::tanh(x), math::tanh(2.0F), std::tanh(0.5), std::tanh(2.0));
  expect(math::erf(x), math::erf(2.0F), std::erf(0.5), std::erf(2.0));
  expect(math::sqrt(x), math::sqrt(2.0F), std::sqrt(0.5), std::sqrt(2.0));
  expect(math::sin(x), math::sin(2.0F), std::sin(0.5), std::sin(2.0));
  expect(math::cos(x), math::cos(2.0F), std::cos(0.5), std::cos(2.0));
  expect(math::pow(x, x + x), math::pow(2.0F, 4.0F), 0.5, 16);

  const Vector<int32_t, 2> low{-3, 4}, high{7, 4};
  expect(math::toFloat(low), math::toFloat(4), -3, 4);
  expect(math::select(low == high, x, -x), math::select(true, 2.0F, -2.0F), -0.5, 2);
  expect(math::select(high <= low, x, -x), math::select(false, -2.0F, 2.0F), -0.5, 2);
  expect(math::uniform(9, high), math::uniform(9, 4), uniform(9, 7), uniform(9, 4));
}

TEST(MathTest, ToIntRoundsTowardZero) {
  const auto lanes = math::toInt(Vector<float, 4>{7.9F, -7.9F, -0x1p31F, 0x1.FFFFFEp30F});
  EXPECT_THAT(lanes.lane, testing::ElementsAre(7, -7, INT32_MIN, 0x7FFFFF80));
  for (const float x : {0x1p31F, -3e38F, INFINITY, NAN})
    EXPECT_EQ(math::toInt(x), 0);
}

TEST(TeamTest, RowNumbersPassTwoToThe31) {
  emulator::blockIdx.x = emulator::gridDim.x = 1 << 25;
  emulator::threadIdx.x = 5;
  const Team<1, 1, 1> team({});
  EXPECT_EQ(team.firstRow(), (int64_t{1} << 32) + 5);
  EXPECT_EQ(team.rowStep(), int64_t{1} << 32);
}

} // namespace
} // namespace gptc::cuda
