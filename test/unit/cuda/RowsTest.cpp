// Kernels written by hand in the generated form, over every kind of team.
#include "runtime/cuda/Rows.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <bit>

namespace gptc::cuda {
namespace {

/// Writes each row's softmax, reads it back to sum it by column, and sums the rows' log-sum-exps.
template <typename RowTeam>
__global__ void softmax(Rows rows, const float *in, float *out, float *logSums, float *rowSums) {
  constexpr int columns = RowTeam::rowColumns;
  RowTeam team(rows);
  auto total0 = team.scalarSum(0);
  auto total1 = team.columnSum(16);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    auto reduce0 = team.logSumExp();
    auto reduce1 = team.sum();
    team.sweep([&](auto lanes) {
      const auto v0 = lanes.load(in + row * columns);
      reduce0.add(lanes, v0);
      reduce1.add(lanes, v0 * v0);
    });
    const float v1 = reduce0.finish();
    const float v2 = reduce1.finish();
    team.sweep([&](auto lanes) {
      lanes.store(out + row * columns, math::exp(lanes.load(in + row * columns) - lanes.splat(v1)));
    });
    team.sweep([&](auto lanes) { total1.add(lanes, lanes.load(out + row * columns)); });
    team.storeScalar(logSums + row, v1);
    team.storeScalar(rowSums + row, v2);
    total0.add(v1);
  }
  total0.finish();
  total1.finish();
}

class RowsTest : public DeviceFixture {
protected:
  /// The softmax (made in place), log-sum-exps, sums of squares, scalar sum and 1 + column sums.
  template <typename RowTeam>
  std::vector<float> runSoftmax(const std::vector<float> &values) {
    const int64_t columns = RowTeam::rowColumns, rows = values.size() / columns;
    float *matrix = upload(values), *logSums = allocate(rows), *rowSums = allocate(rows);
    float *total = allocate(1), *totals = upload(std::vector<float>(columns, 1), 1);
    const auto kernel =
        makeRowKernel<softmax<RowTeam>, RowTeam>(*device, {{1, false}, {columns, true}});
    run(*kernel, rows, {matrix}, {matrix, logSums, rowSums, total, totals},
        sumParts(Backend::Cuda, rows, columns) * (16 + partialFloats(columns)) * sizeof(float));
    return joined({download(matrix, rows * columns), download(logSums, rows),
                   download(rowSums, rows), download(total, 1), download(totals, columns)});
  }

  template <int Columns, int Threads, int Lanes>
  void checkSoftmax(int64_t rows) {
    SCOPED_TRACE(testing::Message() << rows << " rows of " << Columns << " on " << Threads);
    std::vector<float> values = randomFloats(rows * Columns);
    for (float &value : values)
      value += 1;
    std::vector<double> matrix, logSums, rowSums(rows), total(1), totals(Columns, 1);
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<const float> ofRow(&values[row * Columns], Columns);
      double sum = 0;
      for (const double value : ofRow) {
        sum += std::exp(value);
        rowSums[row] += value * value;
      }
      logSums.push_back(std::log(sum));
      total[0] += logSums.back();
      for (int column = 0; column < Columns; ++column)
        totals[column] += matrix.emplace_back(std::exp(double{ofRow[column]}) / sum);
    }
    expectClose(underTwoSeeds([&] { return runSoftmax<Team<Columns, Threads, Lanes>>(values); }),
                joined({matrix, logSums, rowSums, total, totals}), 2e-6);
  }
};

TEST_F(RowsTest, OneThreadARow) {
  checkSoftmax<1, 1, 1>(1);
  checkSoftmax<1, 1, 1>(5003);
}

TEST_F(RowsTest, TeamsInOneWarpTakeDifferentNumbersOfRows) {
  checkSoftmax<24, 4, 2>(3);
  checkSoftmax<24, 4, 2>(211);
}

TEST_F(RowsTest, WarpThatDoesNotDivideTheRow) { checkSoftmax<160, 32, 4>(101); }
TEST_F(RowsTest, MoreThreadsThanColumns) { checkSoftmax<24, 64, 8>(90); }
TEST_F(RowsTest, LongRowOnPartOfAWarp) { checkSoftmax<67, 2, 1>(70); }
TEST_F(RowsTest, LongRowOnAWholeBlock) { checkSoftmax<50257, 1024, 1>(3); }
TEST_F(RowsTest, MoreRowsThanParts) { checkSoftmax<2048, 64, 8>(1030); }

TEST_F(RowsTest, LogSumExpSkipsMinusInfinityAndKeepsOtherNonFiniteValues) {
  constexpr int columns = 160;
  std::vector<float> values(4 * columns, -INFINITY);
  values[157] = 3;
  values[columns + 5] = values[2 * columns + 5] = 1e30F;
  values[columns + 99] = NAN;
  values[2 * columns + 99] = INFINITY;
  const std::vector<float> results = runSoftmax<Team<columns, 32, 4>>(values);
  const float *logSums = &results[values.size()];
  EXPECT_EQ(logSums[0], 3);
  EXPECT_TRUE(std::isnan(logSums[1]));
  EXPECT_FALSE(std::isfinite(logSums[2]));
  EXPECT_EQ(logSums[3], -INFINITY);
}

using WideTeam = Team<72, 8, 8>;

__global__ void dropout(Rows rows, const float *in, float *out, const int32_t *key, uint32_t site,
                        float rate) {
  WideTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    const uint64_t v0 = rowKey(key, site, row, 5);
    team.sweep([&](auto lanes) {
      const auto v1 = math::uniform(v0, lanes.columns());
      lanes.store(out + row * 72,
                  math::select(v1 < lanes.splat(rate), -v1, lanes.load(in + row * 72)));
    });
  }
}

TEST_F(RowsTest, DropoutDrawsTheSharedGeneratorsValues) {
  const std::vector<int32_t> key{1, -2, 3, 4};
  std::vector<float> values = randomFloats(20 * 72);
  float *out = allocate(values.size());
  run(*makeRowKernel<dropout, WideTeam>(*device, {}), 20, {upload(values), upload(key)}, {out}, 0,
      {7, std::bit_cast<uint32_t>(0.4F)});
  for (size_t i = 0; i < values.size(); ++i)
    if (const float drawn = uniform(rowKey(key.data(), 7, i / 72, 5), i % 72); drawn < 0.4F)
      values[i] = -drawn;
  EXPECT_EQ(download(out, values.size()), values);
}

/// Divides each row by its root mean square, and replaces the row's factor by that.
template <typename Stored>
__global__ void normalize(Rows rows, const Stored *in, const Stored *factor, Stored *out,
                          Stored *root) {
  WideTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    auto reduce0 = team.sum();
    team.sweep([&](auto lanes) {
      const auto v0 = lanes.load(in + row * 72);
      reduce0.add(lanes, v0 * v0);
    });
    const float v1 = math::sqrt(reduce0.finish() / 72);
    const float v2 = loadScalar(factor + row);
    team.sweep([&](auto lanes) {
      lanes.store(out + row * 72, lanes.load(in + row * 72) * lanes.splat(v2) / lanes.splat(v1));
    });
    team.storeScalar(root + row, v1);
  }
}

template <typename Stored>
class HalfWidthTest : public DeviceFixture {
protected:
  static constexpr bool brain = std::is_same_v<Stored, BFloat16>;

  static Stored stored(float value) {
    Stored result;
    narrow(value, result);
    return result;
  }

  std::vector<float> widened(const Stored *source, int64_t count) {
    std::vector<float> values;
    for (const Stored value : download(source, count))
      values.push_back(widen(value));
    return values;
  }
};

using HalfWidthTypes = testing::Types<BFloat16, Float16>;
TYPED_TEST_SUITE(HalfWidthTest, HalfWidthTypes);

TYPED_TEST(HalfWidthTest, NormalizesInFp32AndRoundsOnce) {
  constexpr int rows = 37;
  std::vector<TypeParam> in;
  for (const float value : this->randomFloats(rows * 72))
    in.push_back(this->stored(value));
  TypeParam *out = this->template allocate<TypeParam>(in.size());
  TypeParam *factors = this->upload(std::vector(rows, this->stored(3)));
  this->run(*makeRowKernel<normalize<TypeParam>, WideTeam>(*this->device, {}), rows,
            {this->upload(in), factors}, {out, factors});

  std::vector<double> roots(rows), expected;
  for (size_t i = 0; i < in.size(); ++i)
    roots[i / 72] += std::pow(widen(in[i]), 2) / 72;
  for (double &root : roots)
    root = std::sqrt(root);
  for (size_t i = 0; i < in.size(); ++i)
    expected.push_back(3 * widen(in[i]) / roots[i / 72]);
  const double halfUlp = this->brain ? 0x1p-8 : 0x1p-11;
  expectClose(this->widened(out, in.size()), expected, halfUlp);
  expectClose(this->widened(factors, rows), roots, halfUlp);
}

TYPED_TEST(HalfWidthTest, RoundsToNearestEven) {
  const uint16_t infinity = this->brain ? 0x7F80 : 0x7C00;
  EXPECT_EQ(this->stored(-1).bits, this->brain ? 0xBF80 : 0xBC00);
  EXPECT_EQ(widen(TypeParam{1}), this->brain ? 0x1p-133F : 0x1p-24F);
  EXPECT_EQ(widen(TypeParam{infinity}), INFINITY);
  EXPECT_EQ(this->stored(FLT_MAX).bits, infinity);
  EXPECT_TRUE(std::isnan(widen(this->stored(std::bit_cast<float>(0x7FFFFFFF)))));
  for (uint16_t bits = 0, next = 1; next < infinity; ++bits, ++next) {
    const float low = widen(TypeParam{bits}), middle = low + (widen(TypeParam{next}) - low) / 2;
    ASSERT_EQ(this->stored(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(this->stored(middle).bits, bits % 2 == 0 ? bits : next);
    ASSERT_EQ(this->stored(std::nextafter(middle, INFINITY)).bits, next);
  }
}

TEST(MathTest, VectorsAndScalarsMatchTheStandardLibrary) {
  const Vector<float, 2> x{0.5F, 2};
  const auto expect = [](Vector<float, 2> lanes, float scalar, double first, double second) {
    expectClose({lanes[0], lanes[1], scalar}, {first, second, second}, 2e-7);
  };
  expect(math::exp(x), math::exp(2.0F), std::exp(0.5), std::exp(2.0));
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

TEST(TeamTest, RowNumbersPassTwoToThe31) {
  emulator::blockIdx.x = emulator::gridDim.x = 1 << 25;
  emulator::threadIdx.x = 5;
  const Team<1, 1, 1> team({});
  EXPECT_EQ(team.firstRow(), (int64_t{1} << 32) + 5);
  EXPECT_EQ(team.rowStep(), int64_t{1} << 32);
}

} // namespace
} // namespace gptc::cuda
