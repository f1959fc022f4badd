// Epilogues written in the generated form, against plain loops in double precision.
#include "runtime/cpu/FusedMatmul.h"
#include "runtime/cpu/GemmBf16.h"
#include "runtime/cpu/Matmul.h"
#include "test/unit/cpu/Harness.h"

#include <array>

namespace gptc::cpu::test {
namespace {

/// With h = gate · up, or 0 at the row's target: out = h - c, where c is the guess unless the row's
/// largest h is over `limit`. It also gives the sums of h: along each row, over the rows, and in
/// all.
template <int64_t Columns>
struct Everything {
  static constexpr EpilogueShape shape{Columns, 2, 2, true, true, true};

  template <typename Team>
  static void run(const Team team, const int32_t *targets, const float *guesses, const float *limit,
                  float *out, float *rowSums) {
    auto columnSums = team.columnSum(0);
    auto total = team.scalarSum(partialFloats(Columns));
    for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
      const auto gated = [&](auto lanes) {
        return math::select(lanes.isColumn(targets[row]), lanes.splat(0.0F),
                            team.product(row, lanes, 0) * team.product(row, lanes, 1));
      };
      auto max = team.max(row, 0);
      team.sweep(targets[row], [&](auto lanes) { max.add(lanes, gated(lanes)); });
      const float largest = max.finish();
      const float shift = team.expect(row, largest > *limit ? largest : guesses[row], guesses[row]);
      auto sum = team.sum(row, 1);
      team.sweep(targets[row], [&](auto lanes) {
        lanes.store(out + row * Columns, gated(lanes) - lanes.splat(shift));
        sum.add(lanes, gated(lanes));
        columnSums.add(lanes, gated(lanes));
      });
      const float rowSum = sum.finish();
      team.storeScalar(rowSums + row, rowSum);
      total.add(rowSum);
    }
    columnSums.finish();
    total.finish();
  }
};

template <int64_t Columns, typename Unit>
void checkEverything(int64_t m, int64_t k, bool transposeB, float limit) {
  SCOPED_TRACE(testing::Message() << m << " by " << Columns << " by " << k << ", limit " << limit);
  using Element = typename Unit::Element;
  constexpr int64_t n = 2 * Columns;
  const auto a = storedAs<Element>(Matrix(m, k, 0).randomize(1, 2 / std::sqrt(k)).values);
  const auto b = storedAs<Element>(randomFloats(n * k, 2)),
             bias = storedAs<Element>(randomFloats(n, 3));
  const std::vector<float> guesses = randomFloats(m, 4);
  std::vector<int32_t> targets(m);
  for (int64_t row = 0; row < m; ++row)
    targets[row] = static_cast<int32_t>(row * 37 % (Columns + 2)) - 1;
  MatmulShape shape{m, n, k, false, transposeB, k, transposeB ? k : n, n, true, false};
  shape.input = shape.output = sizeof(Element) == 2 ? ElementType::BF16 : ElementType::F32;

  std::vector<Element> product(m * n), unfused(m * n);
  const auto compute = [&](int threads) {
    std::array results{std::vector(m * Columns, poison), std::vector(m, poison),
                       std::vector<float>(Columns, 10), std::vector<float>(1, poison)};
    const auto device = makeDevice<Unit>(threads);
    run(*device, makeMatmul<Unit>(*device, shape),
        {m,
         {a.data(), b.data(), bias.data()},
         {unfused.data()},
         {},
         cpuWorkspaceBytes(shape, threads)});
    run(*device,
        makeFusedMatmul<Everything<Columns>, Element, Unit>(*device, shape,
                                                            {{Columns, true}, {1, false}}),
        {m,
         {a.data(), b.data(), bias.data(), targets.data(), guesses.data(), &limit},
         {product.data(), results[0].data(), results[1].data(), results[2].data(),
          results[3].data()},
         {},
         cpuWorkspaceBytes(shape, Everything<Columns>::shape,
                           partialFloats(Columns) + partialFloats(1), threads)});
    return results;
  };
  const auto results = compute(2);
  const std::vector<float> c = widened(unfused);
  EXPECT_TRUE(haveSameBits(widened(product), c));
  EXPECT_EQ(results, compute(1));

  std::vector<double> out(m * Columns), rowSums(m), columnSums(Columns, 10), total(1);
  for (int64_t row = 0; row < m; ++row) {
    const std::span h(&out[row * Columns], Columns);
    for (int64_t j = 0; j < Columns; ++j) {
      h[j] = j == targets[row] ? 0 : c[row * n + j] * c[row * n + Columns + j];
      rowSums[row] += h[j];
      columnSums[j] += h[j];
      total[0] += h[j];
    }
    const double largest = std::ranges::max(h);
    for (double &each : h)
      each -= largest > limit ? largest : guesses[row];
  }
  EXPECT_TRUE(isNear(results[0], out, 2e-6));
  EXPECT_TRUE(isNear(results[1], rowSums, 2e-6 * Columns));
  EXPECT_TRUE(isNear(results[2], columnSums, 2e-6 * (m + 10)));
  EXPECT_TRUE(isNear(results[3], total, 2e-6 * m * Columns));
}

TEST(Epilogue, RunsOnceWhereEveryGuessIsRight) {
  checkEverything<5, gemm::Fp32>(1, 3, false, 1e9);
  checkEverything<701, gemm::Fp32>(205, 300, true, 1e9);
}

TEST(Epilogue, RunsAgainWhereSomeGuessIsWrong) {
  checkEverything<5, gemm::Fp32>(700, 40, false, 1);
  checkEverything<701, gemm::Fp32>(205, 20, false, 4);
}

TEST(Epilogue, ReadsTheRoundedProductInBf16) {
  checkEverything<701, gemm::Avx512>(101, 530, false, 4);
  checkEverything<701, gemm::Amx>(101, 31, true, 4);
  checkEverything<5, gemm::Amx>(101, 530, false, 1);
}

} // namespace
} // namespace gptc::cpu::test
