// Vector math against the C library in double precision, 16-bit storage, and the generator.
#include "test/unit/cpu/Harness.h"

#include <array>
#include <bit>

namespace gptc::cpu::test {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();

double ulps(float actual, double expected) {
  return std::abs(actual - expected) / std::ldexp(1.0, std::ilogb(expected) - 23);
}

/// The largest error over a spread of floats of each sign, with magnitudes from 1e-30 to `limit`.
template <typename Error>
double worstError(float limit, const Error &error) {
  double worst = 0;
  for (auto bits = std::bit_cast<uint32_t>(1e-30F); bits < std::bit_cast<uint32_t>(limit);
       bits += 1009)
    for (const float x : {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)})
      worst = std::isnan(error(x)) ? infinity : std::max(worst, error(x));
  return worst;
}

TEST(Math, ExpIsAccurate) {
  EXPECT_LE(worstError(87, [](float x) { return ulps(math::exp(x), std::exp(double{x})); }), 2);
  EXPECT_LE(ulps(math::exp(88.72F), std::exp(double{88.72F})), 2);
}

TEST(Math, LogIsAccurate) {
  double worst = 0;
  for (uint32_t bits = 1; bits < std::bit_cast<uint32_t>(infinity); bits += 1009) {
    const auto x = std::bit_cast<float>(bits);
    ASSERT_TRUE(std::isfinite(math::log(x))) << x;
    worst = std::max(worst, ulps(math::log(x), std::log(double{x})));
  }
  EXPECT_LE(worst, 2);
}

TEST(Math, LogKnowsItsLimits) {
  EXPECT_EQ(math::log(1.0F), 0);
  EXPECT_EQ(math::log(0.0F), -infinity);
  EXPECT_EQ(math::log(-0.0F), -infinity);
  EXPECT_EQ(math::log(infinity), infinity);
  EXPECT_FLOAT_EQ(math::log(-lowestFloat), std::log(-lowestFloat));
  for (const float bad : {-1e-42F, -1.0F, -infinity, nan, -nan})
    EXPECT_TRUE(std::isnan(math::log(bad))) << bad;
}

TEST(Math, ToIntRoundsTowardZero) {
  for (const float x : {0.0F, 0.99F, -0.99F, 7.5F, -7.5F, 0x1.FFFFFEp30F, -0x1p31F})
    EXPECT_EQ(math::toInt(x), static_cast<int32_t>(x));
  for (const float x : {0x1p31F, -3e38F, infinity, nan})
    EXPECT_EQ(math::toInt(x), 0);
}

TEST(Math, TanhIsAccurate) {
  EXPECT_LE(worstError(1e30F, [](float x) { return ulps(math::tanh(x), std::tanh(double{x})); }),
            3);
}

TEST(Math, ErfIsAccurate) {
  EXPECT_LE(worstError(1e30F, [](float x) { return std::abs(math::erf(x) - std::erf(double{x})); }),
            2e-7);
}

TEST(Math, LimitsAreExact) {
  EXPECT_EQ(math::exp(0.0F), 1);
  EXPECT_EQ(math::erf(0.0F), 0);
  for (const float large : {105.0F, 1e10F, 3e38F, infinity}) {
    EXPECT_EQ(math::exp(large), infinity);
    EXPECT_EQ(math::exp(-large), 0);
    EXPECT_EQ(math::tanh(large), 1);
    EXPECT_EQ(math::tanh(-large), -1);
    EXPECT_EQ(math::erf(large), 1);
    EXPECT_EQ(math::erf(-large), -1);
  }
}

TEST(Math, NaNPassesThrough) {
  for (const float result : {math::exp(nan), math::tanh(nan), math::erf(nan), math::sqrt(nan),
                             math::exp(-nan), math::sqrt(-1.0F)})
    EXPECT_TRUE(std::isnan(result));
}

TEST(Math, LanesAreIndependent) {
  const Floats x = math::toFloat(laneNumbers()) * 0.3F + 0.1F;
  for (int lane = 0; lane < vectorLanes; ++lane) {
    EXPECT_FLOAT_EQ(math::exp(x)[lane], std::exp(x[lane]));
    EXPECT_FLOAT_EQ(math::tanh(x)[lane], std::tanh(x[lane]));
    EXPECT_EQ(math::sqrt(x)[lane], std::sqrt(x[lane]));
    EXPECT_FLOAT_EQ(math::log(x)[lane], std::log(x[lane]));
    EXPECT_FLOAT_EQ(math::sin(x)[lane], std::sin(x[lane]));
    EXPECT_FLOAT_EQ(math::cos(x)[lane], std::cos(x[lane]));
    EXPECT_FLOAT_EQ(math::pow(x, -x)[lane], std::pow(x[lane], -x[lane]));
  }
}

template <typename Half>
uint16_t narrow(float x) {
  Half half{};
  Team<1>({}).storeScalar(&half, x);
  return half.bits;
}

template <typename Half>
float widen(int bits) {
  const Half half{static_cast<uint16_t>(bits)};
  return loadScalar(&half);
}

/// Tries every finite value, and the floats at and beside the midpoint above it.
template <typename Half>
void checkRounding(int infinityBits) {
  for (int bits = 0; bits < infinityBits; ++bits) {
    const float value = widen<Half>(bits);
    const float step =
        bits + 1 < infinityBits ? widen<Half>(bits + 1) - value : value - widen<Half>(bits - 1);
    const float middle = value + step / 2;
    ASSERT_EQ(narrow<Half>(value), bits);
    ASSERT_EQ(narrow<Half>(-value), bits | 0x8000);
    ASSERT_EQ(widen<Half>(bits | 0x8000), -value);
    ASSERT_EQ(narrow<Half>(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(narrow<Half>(middle), bits + bits % 2);
    ASSERT_EQ(narrow<Half>(std::nextafter(middle, infinity)), bits + 1);
  }
  EXPECT_EQ(widen<Half>(infinityBits), infinity);
  EXPECT_EQ(narrow<Half>(infinity), infinityBits);
  for (const uint32_t payload : {0x7F800001U, 0x7FFFFFFFU, 0xFFFFFFFFU})
    EXPECT_TRUE(std::isnan(widen<Half>(narrow<Half>(std::bit_cast<float>(payload)))));
}

TEST(Half, BFloat16RoundsToNearestEven) {
  EXPECT_EQ(widen<BFloat16>(0x3FC0), 1.5F);
  checkRounding<BFloat16>(0x7F80);
}

TEST(Half, Float16RoundsToNearestEven) {
  EXPECT_EQ(widen<Float16>(0x0001), 0x1p-24F);
  EXPECT_EQ(widen<Float16>(0x3E00), 1.5F);
  EXPECT_EQ(widen<Float16>(0x7BFF), 65504);
  checkRounding<Float16>(0x7C00);
}

constexpr std::array<int32_t, 4> uniformKey{1337, 0, 1, 0};

TEST(Uniform, VectorsMatchTheDefinition) {
  const uint64_t key = rowKey(uniformKey.data(), 3, 5, 64);
  for (int32_t first = 0; first < 200000; first += 997)
    for (int lane = 0; lane < vectorLanes; ++lane)
      ASSERT_EQ(math::uniform(key, laneNumbers() + first)[lane], gptc::uniform(key, first + lane));
}

// Pairs of values fall on a 16 by 16 grid. With 255 degrees of freedom, chi-squared has mean 255
// and standard deviation 22.6; the bounds are four deviations.
TEST(Uniform, NeighboursAreUniformAndIndependent) {
  constexpr int side = 512;
  for (const auto &[sites, rows, columns] : {std::array{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}) {
    std::array<int, 256> counts{};
    for (int row = 0; row < 2 * side; row += 2) {
      const uint64_t key = rowKey(uniformKey.data(), 0, row, 1);
      const uint64_t nextKey = rowKey(uniformKey.data(), sites, row + rows, 1);
      for (int column = 0; column < 2 * side; column += 2)
        ++counts.at(static_cast<int>(math::uniform(key, column) * 16) * 16 +
                    static_cast<int>(math::uniform(nextKey, column + columns) * 16));
    }
    const double expected = side * side / 256.0;
    double chiSquared = 0;
    for (const int count : counts)
      chiSquared += (count - expected) * (count - expected) / expected;
    EXPECT_NEAR(chiSquared, 255, 90) << sites << rows << columns;
  }
}

} // namespace
} // namespace gptc::cpu::test
