// The sort against std::sort, and the grouped kernels against loops in double precision.
#include "runtime/cpu/GroupedMatmul.h"
#include "runtime/cpu/GroupedSum.h"
#include "runtime/cpu/Sort.h"
#include "support/base/Error.h"
#include "test/unit/cpu/Harness.h"

#include <numeric>

namespace gptc::cpu::test {
namespace {

using Counts = std::vector<int32_t>;
using enum GroupedMatmulShape::Form;

void checkSort(const SortShape &shape, int64_t rows) {
  SCOPED_TRACE(testing::Message() << rows << " choices of " << shape.experts);
  std::vector<int32_t> ids;
  for (const float value : randomFloats(rows, 1))
    ids.push_back(static_cast<int32_t>((value + 0.7F) * 0.7F * (shape.experts + 2)) - 1);
  ids.front() = INT32_MAX;
  ids.back() = INT32_MIN;
  const auto expertOf = [&](int32_t choice) {
    return std::clamp<int64_t>(ids[choice], 0, shape.experts - 1);
  };
  std::vector<int32_t> choices(rows), expected(3 * rows), expectedCounts(shape.experts);
  std::iota(choices.begin(), choices.end(), 0);
  std::ranges::sort(choices, {}, [&](int32_t i) { return std::pair{expertOf(i), i}; });
  for (int32_t row = 0; row < rows; ++row) {
    expected[3 * choices[row]] = row;
    expected[3 * row + 1] = choices[row];
    expected[3 * row + 2] = choices[row] / shape.choices;
    ++expectedCounts[expertOf(row)];
  }

  for (const int threads : {1, 3}) {
    std::vector<int32_t> order(3 * rows, -1), counts(shape.experts, -1);
    const auto device = makeDevice(threads);
    const auto kernel = makeSort(*device, shape);
    for (int repeat = 0; repeat < 2; ++repeat)
      run(*device, kernel, {rows, {ids.data()}, {order.data(), counts.data()}});
    EXPECT_TRUE(order == expected);
    EXPECT_EQ(counts, expectedCounts);
  }
}

TEST(Sort, IsStableAndTakesStrayIdsForTheNearest) {
  checkSort({1, 1}, 1);
  checkSort({5, 3}, 111);
  checkSort({maxExperts, 2}, 600);
  checkSort({8, 2}, 40006);
}

std::vector<int64_t> expertOfEachRow(const Counts &counts) {
  std::vector<int64_t> experts;
  for (size_t expert = 0; expert < counts.size(); ++expert)
    experts.insert(experts.end(), counts[expert], expert);
  return experts;
}

/// The form, and whether it has its bias or accumulates.
class GroupedMatmul : public testing::TestWithParam<std::pair<GroupedMatmulShape::Form, bool>> {
protected:
  static void check(const Counts &counts, int64_t outputs, int64_t inputs, int64_t gap) {
    SCOPED_TRACE(testing::PrintToString(counts));
    const auto [form, extra] = GetParam();
    const std::vector<int64_t> expertOf = expertOfEachRow(counts);
    const int64_t rows = std::ssize(expertOf), experts = std::ssize(counts);
    Matrix x(rows, inputs, gap), y(rows, outputs, 2 * gap), w(experts * outputs, inputs, 0);
    const GroupedMatmulShape shape{.form = form,
                                   .experts = experts,
                                   .outputs = outputs,
                                   .inputs = inputs,
                                   .strideX = x.stride,
                                   .strideY = y.stride,
                                   .bias = extra && form == Forward,
                                   .accumulate = extra && form == WeightGradient};
    const Matrix &result = form == Forward ? y : form == InputGradient ? x : w;
    unsigned seed = 0;
    for (Matrix *matrix : {&x, &y, &w})
      if (matrix != &result || shape.accumulate)
        matrix->randomize(++seed);
    const std::vector<float> bias = randomFloats(experts * outputs, 4);

    std::vector<double> expected = result.zeros();
    if (shape.accumulate)
      expected.assign(w.values.begin(), w.values.end());
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t o = 0, own = expertOf[row] * outputs; o < outputs; ++o, ++own) {
        if (shape.bias)
          expected[y.index(row, o)] = bias[own];
        for (int64_t i = 0; i < inputs; ++i)
          if (form == Forward)
            expected[y.index(row, o)] += x.at(row, i) * w.at(own, i);
          else if (form == InputGradient)
            expected[x.index(row, i)] += y.at(row, o) * w.at(own, i);
          else
            expected[w.index(own, i)] += y.at(row, o) * x.at(row, i);
      }

    const float *first = (shape.form == Forward ? x : y).values.data();
    const float *second = (shape.form == WeightGradient ? x : w).values.data();
    const auto compute = [&](int threads) {
      std::vector<float> values = result.values;
      const auto device = makeDevice(threads);
      Launch launch{rows, {first, second, counts.data()}, {values.data()}};
      if (shape.bias)
        launch.inputs.push_back(bias.data());
      launch.workspaceBytes = cpuWorkspaceBytes(shape.product(rows), threads);
      run(*device, makeGroupedMatmul(*device, shape), launch);
      return values;
    };
    const double tolerance = 1e-6 + 1e-7 * std::max({rows, outputs, inputs});
    const std::vector<float> actual = compute(2);
    EXPECT_TRUE(isNear(actual, expected, tolerance));
    EXPECT_TRUE(haveSameBits(actual, compute(1)));
    EXPECT_TRUE(haveSameBits(actual, compute(6)));
  }
};

TEST_P(GroupedMatmul, SmallShapes) {
  check({1}, 1, 1, 0);
  check({3, 0, 1, 20}, 19, 7, 3);
}

TEST_P(GroupedMatmul, ExpertsThatStraddleTiles) {
  check({0, 401, 1, 0, 230, 97, 0}, 70, 37, 1);
  check({2, 9, 5}, 2200, 40, 0);
}

TEST_P(GroupedMatmul, OneExpertWithEveryRow) { check({0, 4500, 0}, 33, 18, 2); }

INSTANTIATE_TEST_SUITE_P(Forms, GroupedMatmul,
                         testing::Values(std::pair{Forward, false}, std::pair{Forward, true},
                                         std::pair{InputGradient, false},
                                         std::pair{WeightGradient, false},
                                         std::pair{WeightGradient, true}));

TEST(GroupedMatmulLaunches, MayDifferInTheirRows) {
  const auto device = makeDevice(2);
  const GroupedMatmulShape shape{Forward, 2, 1, 1, 1, 1};
  const auto kernel = makeGroupedMatmul(*device, shape);
  const std::vector<float> w{2, 3};
  for (const int32_t half : {1, 3000, 5}) {
    const Counts counts{half, half};
    std::vector<float> x(2 * half, 1), y(2 * half), expected(half, 2);
    expected.resize(2 * half, 3);
    run(*device, kernel,
        {2 * half,
         {x.data(), w.data(), counts.data()},
         {y.data()},
         {},
         cpuWorkspaceBytes(shape.product(2 * half), 2)});
    EXPECT_EQ(y, expected);
  }
}

void checkSum(const Counts &counts, int64_t columns, int64_t gap, bool accumulate) {
  SCOPED_TRACE(testing::PrintToString(counts));
  const std::vector<int64_t> expertOf = expertOfEachRow(counts);
  const int64_t rows = std::ssize(expertOf), experts = std::ssize(counts);
  const Matrix values = Matrix(rows, columns, gap).randomize(1);
  std::vector<double> expected(experts * columns, accumulate ? 2 : 0);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      expected[expertOf[row] * columns + column] += values.at(row, column);

  const auto compute = [&](int threads) {
    std::vector<float> sums(expected.size(), accumulate ? 2 : poison);
    const auto device = makeDevice(threads);
    run(*device, makeGroupedSum(*device, {experts, columns, values.stride, accumulate}),
        {rows, {values.values.data(), counts.data()}, {sums.data()}});
    return sums;
  };
  const std::vector<float> actual = compute(3);
  EXPECT_TRUE(isNear(actual, expected, 1e-6 + 1e-7 * rows));
  EXPECT_TRUE(haveSameBits(actual, compute(1)));
}

TEST(GroupedSum, AddsEachExpertsRows) {
  for (const bool accumulate : {false, true}) {
    checkSum({1}, 1, 0, accumulate);
    checkSum({0, 300, 1, 0, 128, 0}, 67, 3, accumulate);
    checkSum({0, 20}, 2500, 0, accumulate);
  }
}

TEST(GroupedSum, RefusesCountsBeyondTheRows) {
  const auto device = makeDevice(1);
  std::vector<float> values(3), sums(2);
  const auto refuses = [&](const Counts &counts, const char *words) {
    const auto launch = [&] {
      run(*device, makeGroupedSum(*device, {2, 1, 1}),
          {3, {values.data(), counts.data()}, {sums.data()}});
    };
    EXPECT_THAT(launch, testing::ThrowsMessage<RunError>(testing::HasSubstr(words)));
  };
  refuses({2, 2}, "add up to 4 rows, but there are 3");
  refuses({4, -1}, "expert 1 has -1 rows");
}

} // namespace
} // namespace gptc::cpu::test
