// Kernels written by hand in the generated form, over every kind of team.
#include "runtime/cuda/Rows.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <bit>

namespace gptc::cuda {
namespace {

/// Writes each row's softmax, reads it back to sum it by column, and sums the rows' log-sum-exps.
template <typename RowTeam>
__global__ void __launch_bounds__(RowTeam::blockThreads, 1)
    softmax(Rows rows, const float *in, float *out, float *logSums, float *rowSums) {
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
      const auto v3 = math::exp(lanes.load(in + row * columns) - lanes.splat(v1));
      return [=] { lanes.store(out + row * columns, v3); };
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
TEST_F(RowsTest, LongRowInWideAccesses) { checkSoftmax<128256, 1024, 8>(2); }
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

template <typename RowTeam>
__global__ void maxOfRows(Rows rows, const float *in, float *out) {
  RowTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    auto reduce0 = team.max();
    team.sweep([&](auto lanes) { reduce0.add(lanes, lanes.load(in + row * RowTeam::rowColumns)); });
    team.storeScalar(out + row, reduce0.finish());
  }
}

// Every value is negative, which would show an idle thread that counted as zero.
TEST_F(RowsTest, MaxFindsTheLargestOrNaNInAnyColumn) {
  constexpr int columns = 70;
  using Few = Team<columns, 4, 2>;
  using Many = Team<columns, 128, 1>;
  for (const auto &[rest, special] :
       {std::array{-5.0F, -3.0F}, {-INFINITY, -3.0F}, {-INFINITY, -INFINITY}, {-5.0F, NAN}}) {
    std::vector<float> in(columns * columns, rest);
    for (int row = 0; row < columns; ++row)
      in[row * columns + row] = special;
    float *out = allocate(2 * columns);
    run(*makeRowKernel<maxOfRows<Few>, Few>(*device, {}), columns, {upload(in)}, {out});
    run(*makeRowKernel<maxOfRows<Many>, Many>(*device, {}), columns, {upload(in)}, {out + columns});
    EXPECT_THAT(download(out, 2 * columns), testing::Each(testing::NanSensitiveFloatEq(special)));
  }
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

/// Stores each value as 16 bits, and as the float that those bits hold.
template <typename Stored>
__global__ void roundBothWays(Rows rows, const float *in, Stored *stored, float *rounded) {
  WideTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep())
    team.sweep([&](auto lanes) {
      const auto v0 = lanes.load(in + row * 72);
      lanes.store(stored + row * 72, v0);
      lanes.store(rounded + row * 72, math::rounded<Stored>(v0));
    });
}

template <typename Stored>
using HalfWidthTest = DeviceFixture;

using HalfWidthTypes = testing::Types<BFloat16, Float16>;
TYPED_TEST_SUITE(HalfWidthTest, HalfWidthTypes);

TYPED_TEST(HalfWidthTest, NormalizesInFp32AndRoundsOnce) {
  constexpr int rows = 37;
  const std::vector<float> in = this->template randomFloats<TypeParam>(rows * 72);
  TypeParam *out = this->template allocate<TypeParam>(in.size());
  TypeParam *factors = this->template uploadAs<TypeParam>(std::vector(rows, 3.0F));
  this->run(*makeRowKernel<normalize<TypeParam>, WideTeam>(*this->device, {}), rows,
            {this->template uploadAs<TypeParam>(in), factors}, {out, factors});

  std::vector<double> roots(rows), expected;
  for (size_t i = 0; i < in.size(); ++i)
    roots[i / 72] += std::pow(in[i], 2) / 72;
  for (double &root : roots)
    root = std::sqrt(root);
  for (size_t i = 0; i < in.size(); ++i)
    expected.push_back(3 * in[i] / roots[i / 72]);
  expectClose(this->downloadFloats(out, in.size()), expected, roundingOf<TypeParam>);
  expectClose(this->downloadFloats(factors, rows), roots, roundingOf<TypeParam>);
}

TYPED_TEST(HalfWidthTest, RoundsToNearestEven) {
  constexpr bool brain = std::is_same_v<TypeParam, BFloat16>;
  const auto valueOf = [](int bits) { return fromStored(TypeParam{static_cast<uint16_t>(bits)}); };
  const int infinity = brain ? 0x7F80 : 0x7C00;
  ASSERT_EQ(valueOf(brain ? 0xBF80 : 0xBC00), -1);
  ASSERT_EQ(valueOf(1), brain ? 0x1p-133F : 0x1p-24F);
  ASSERT_EQ(valueOf(infinity), INFINITY);

  std::vector<float> in{-1, FLT_MAX}, expected{-1, INFINITY};
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float low = valueOf(bits), high = valueOf(bits + 1), middle = low + (high - low) / 2;
    in.insert(in.end(), {std::nextafter(middle, 0.0F), middle, std::nextafter(middle, INFINITY)});
    expected.insert(expected.end(), {low, bits % 2 == 0 ? low : high, high});
  }
  in.resize(roundUp(std::ssize(in) + 1, 72), std::bit_cast<float>(0x7FFFFFFF));
  auto *stored = this->template allocate<TypeParam>(in.size());
  float *rounded = this->allocate(in.size());
  this->run(*makeRowKernel<roundBothWays<TypeParam>, WideTeam>(*this->device, {}), in.size() / 72,
            std::vector<const void *>{this->upload(in)}, {stored, rounded});
  EXPECT_TRUE(this->downloadFloats(stored, expected.size()) == expected);
  EXPECT_TRUE(this->download(rounded, expected.size()) == expected);
  EXPECT_TRUE(std::isnan(this->download(rounded, in.size()).back()));
}

} // namespace
} // namespace gptc::cuda
