// Kernels written in the generated form, against plain loops in double precision.
#include "test/unit/cpu/Harness.h"

#include <array>
#include <bit>

namespace gptc::cpu::test {
namespace {

/// out = dropout(in + 1), with its row sums, its column sums and its total. Adding 1 would show
/// any lane of a ragged tail that reached a sum.
template <int64_t Columns>
void dropAndSum(Rows rows, const float *in, float *out, const int32_t *key, uint32_t site,
                float *rowSums, float rate) {
  Team<Columns> team(rows);
  auto columnSums = team.columnSum(0);
  auto total = team.scalarSum(partialFloats(Columns));
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    const uint64_t bits = rowKey(key, site, row, 1);
    auto sum = team.sum();
    team.sweep([&](auto lanes) {
      const auto x = lanes.load(in + row * Columns) + lanes.splat(1.0F);
      const auto dropped = math::uniform(bits, lanes.columns()) < lanes.splat(rate);
      const auto y = math::select(dropped, lanes.splat(0.0F), x);
      lanes.store(out + row * Columns, y);
      sum.add(lanes, y);
      columnSums.add(lanes, y);
    });
    const float rowSum = sum.finish();
    team.storeScalar(rowSums + row, rowSum);
    total.add(rowSum);
  }
  columnSums.finish();
  total.finish();
}

template <int64_t Columns>
void checkDropAndSum(int64_t rows) {
  SCOPED_TRACE(testing::Message() << rows << " by " << Columns);
  const std::array<int32_t, 4> key{7, 0, 2, 5};
  const std::vector<float> in = randomFloats(rows * Columns, 1);
  std::vector<double> out(in.size()), rowSums(rows), columnSums(Columns, 10), total(1);
  for (int64_t i = 0; i < rows * Columns; ++i) {
    const bool kept = uniform(rowKey(key.data(), 9, i / Columns, 1), i % Columns) >= 0.25F;
    out[i] = kept ? in[i] + 1 : 0;
    rowSums[i / Columns] += out[i];
    columnSums[i % Columns] += out[i];
    total[0] += out[i];
  }

  const auto compute = [&](int threads) {
    std::array<std::vector<float>, 4> results{
        std::vector(in.size(), poison), std::vector(rows, poison), std::vector<float>(Columns, 10),
        std::vector<float>(1, poison)};
    const auto device = makeDevice(threads);
    run(*device,
        makeRowKernel<dropAndSum<Columns>, Team<Columns>>(*device, {{Columns, true}, {1, false}}),
        {rows,
         {in.data(), key.data()},
         {results[0].data(), results[1].data(), results[2].data(), results[3].data()},
         {9, std::bit_cast<uint32_t>(0.25F)},
         sumParts(Backend::Cpu, rows, Columns) * (partialFloats(Columns) + partialFloats(1)) * 4});
    return results;
  };
  const auto results = compute(2);
  EXPECT_TRUE(isNear(results[0], out, 0));
  EXPECT_TRUE(isNear(results[1], rowSums, 2e-6 * Columns));
  EXPECT_TRUE(isNear(results[2], columnSums, 2e-6 * (rows + 10)));
  EXPECT_TRUE(isNear(results[3], total, 2e-6 * rows * Columns));
  EXPECT_EQ(results, compute(1));
}

TEST(Rows, MapsAndSumsAnyShape) {
  checkDropAndSum<1>(1);
  checkDropAndSum<1>(100003);
  checkDropAndSum<3>(17);
  checkDropAndSum<65>(1001);
  checkDropAndSum<128>(17000);
  checkDropAndSum<70001>(5);
}

template <int64_t Columns>
void logSumExpRows(Rows rows, const float *in, float *out) {
  Team<Columns> team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    auto reduce = team.logSumExp();
    team.sweep([&](auto lanes) { reduce.add(lanes, lanes.load(in + row * Columns)); });
    team.storeScalar(out + row, reduce.finish());
  }
}

template <int64_t Columns>
float logSumExpOf(const std::vector<float> &row) {
  float result = 0;
  const auto device = makeDevice(1);
  run(*device, makeRowKernel<logSumExpRows<Columns>, Team<Columns>>(*device, {}),
      {1, {row.data()}, {&result}});
  return result;
}

TEST(Rows, LogSumExpNeitherOverflowsNorUnderflows) {
  for (const float offset : {0.0F, 1000.0F, -1000.0F}) {
    std::vector<float> row = randomFloats(50257, 2);
    double sum = 0;
    for (float &x : row) {
      x = 8 * x + offset;
      sum += std::exp(double{x} - offset);
    }
    EXPECT_FLOAT_EQ(logSumExpOf<50257>(row), std::log(sum) + offset);
  }
}

TEST(Rows, LogSumExpSkipsMaskedColumns) {
  for (int column = 0; column < 37; ++column) {
    std::vector<float> row(37, -infinity);
    row[column] = -3;
    EXPECT_EQ(logSumExpOf<37>(row), -3);
  }
}

TEST(Rows, LogSumExpShowsValuesThatAreNotFinite) {
  for (const float bad : {poison, infinity})
    for (int column = 0; column < 37; ++column) {
      std::vector<float> row(37, 1);
      row[column] = bad;
      EXPECT_FALSE(std::isfinite(logSumExpOf<37>(row))) << bad << " in column " << column;
    }
}

void maxOfRows(Rows rows, const float *in, float *out) {
  const Team<37> team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    auto reduce = team.max();
    team.sweep([&](auto lanes) { reduce.add(lanes, lanes.load(in + row * 37)); });
    team.storeScalar(out + row, reduce.finish());
  }
}

// Every value is below the zeros of the ragged tail.
TEST(Rows, MaxFindsTheLargestOrNaNInAnyColumn) {
  const auto device = makeDevice(1);
  for (const auto &[rest, special] :
       {std::array{-5.0F, -3.0F}, {-infinity, -3.0F}, {-infinity, -infinity}, {-5.0F, poison}}) {
    std::vector<float> in(37 * 37, rest), out(37);
    for (int row = 0; row < 37; ++row)
      in[row * 37 + row] = special;
    run(*device, makeRowKernel<maxOfRows, Team<37>>(*device, {}), {37, {in.data()}, {out.data()}});
    EXPECT_THAT(out, testing::Each(testing::NanSensitiveFloatEq(special)));
  }
}

/// Doubles 19 columns of rows that are 20 apart, and numbers them from `first`.
template <typename Half>
void doubleHalves(Rows rows, const Half *in, Half *out, int32_t *numbers, int32_t first) {
  Team<19> team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep())
    team.sweep([&](auto lanes) {
      lanes.store(out + row * 20, lanes.load(in + row * 20) * lanes.splat(2.0F));
      lanes.store(numbers + row * 20, lanes.columns() + lanes.splat(first));
    });
}

template <typename Half>
void checkHalves(int exponentUnit) {
  std::vector<Half> values(59);
  std::vector<int32_t> numbers(59, 100);
  for (int i = 0; i < 59; ++i)
    values[i].bits = 0x3C00 + i;
  const auto device = makeDevice(1);
  run(*device, makeRowKernel<doubleHalves<Half>, Team<19>>(*device, {}),
      {3, {values.data()}, {values.data(), numbers.data()}, {static_cast<uint32_t>(-5)}});
  for (int i = 0; i < 59; ++i) {
    const bool inRow = i % 20 < 19;
    EXPECT_EQ(values[i].bits, 0x3C00 + i + (inRow ? exponentUnit : 0));
    EXPECT_EQ(numbers[i], inRow ? i % 20 - 5 : 100);
  }
}

TEST(Rows, WorksInPlaceOnBFloat16) { checkHalves<BFloat16>(1 << 7); }
TEST(Rows, WorksInPlaceOnFloat16) { checkHalves<Float16>(1 << 10); }

} // namespace
} // namespace gptc::cpu::test
