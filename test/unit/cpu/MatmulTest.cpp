// Every form of product, with gaps between rows, against a triple loop in double precision.
#include "runtime/cpu/Matmul.h"
#include "runtime/cpu/GemmBf16.h"
#include "runtime/cpu/MatmulTiling.h"
#include "test/unit/cpu/Harness.h"

#include <array>

namespace gptc::cpu::test {
namespace {

/// transposeA, transposeB, bias, accumulate
class Matmul : public testing::TestWithParam<std::tuple<bool, bool, bool, bool>> {
protected:
  template <typename Unit = gemm::Fp32, typename Output = float>
  static void check(int64_t m, int64_t n, int64_t k, int64_t gap, int64_t strideBias = 0) {
    SCOPED_TRACE(testing::Message() << m << " by " << n << " by " << k << ", gap " << gap);
    const auto [transposeA, transposeB, withBias, accumulate] = GetParam();
    using Input = typename Unit::Element;
    const Matrix a =
        (transposeA ? Matrix(k, m, gap) : Matrix(m, k, gap)).randomize(1).template roundTo<Input>();
    const Matrix b = (transposeB ? Matrix(n, k, 2 * gap) : Matrix(k, n, 2 * gap))
                         .randomize(2)
                         .template roundTo<Input>();
    const auto storedA = storedAs<Input>(a.values), storedB = storedAs<Input>(b.values);
    const auto storedBias = storedAs<Output>(randomFloats((m - 1) * strideBias + n, 3));
    const std::vector<float> bias = widened(storedBias);
    Matrix before(m, n, 3 * gap);
    if (accumulate)
      before.randomize(4).template roundTo<Output>();

    std::vector<double> expected = before.zeros();
    for (int64_t i = 0; i < m; ++i)
      for (int64_t j = 0; j < n; ++j) {
        double sum = (accumulate ? before.at(i, j) : 0) + (withBias ? bias[i * strideBias + j] : 0);
        for (int64_t p = 0; p < k; ++p)
          sum += (transposeA ? a.at(p, i) : a.at(i, p)) * (transposeB ? b.at(j, p) : b.at(p, j));
        expected[before.index(i, j)] = sum;
      }

    MatmulShape shape{
        m, n, k, transposeA, transposeB, a.stride, b.stride, before.stride, withBias, accumulate};
    shape.strideBias = strideBias;
    shape.input = sizeof(Input) == 2 ? ElementType::BF16 : ElementType::F32;
    shape.output = sizeof(Output) == 2 ? ElementType::BF16 : ElementType::F32;
    const auto compute = [&](int threads) {
      std::vector<Output> c = storedAs<Output>(before.values);
      const auto device = makeDevice<Unit>(threads);
      Launch launch{m, {storedA.data(), storedB.data()}, {c.data()}};
      if (shape.bias)
        launch.inputs.push_back(storedBias.data());
      launch.workspaceBytes = cpuWorkspaceBytes(shape, threads);
      run(*device, makeMatmul<Unit>(*device, shape), launch);
      return widened(c);
    };
    const std::vector<float> actual = compute(2);
    EXPECT_TRUE(isNear(actual, expected, 1e-6 + 1e-7 * k, sizeof(Output) == 2 ? oneRounding : 0));
    EXPECT_TRUE(haveSameBits(actual, compute(1)));
    if (m == 1 && transposeB && !transposeA) // A single row has no tiles.
      return;
    // Two cores limit the threads, but not the tiles.
    const MatmulTiling tiling{24, 32};
    const GemmScratch layout(shape);
    std::vector<Output> tiled = storedAs<Output>(before.values);
    std::vector<float> scratch(layout.floats, poison);
    for (int64_t index = 0; index < tiling.count(shape); ++index)
      multiplyTile(gemm::on<Unit>,
                   {shape, storedA.data(), storedB.data(), storedBias.data(), tiled.data(),
                    scratch.data(), layout},
                   tiling.tile(shape, index));
    EXPECT_TRUE(haveSameBits(actual, widened(tiled)));
  }

  /// An odd k ends in half a pair. Sums over several slices would be far off if each were rounded.
  template <typename Unit>
  static void checkBf16() {
    for (const auto &[m, n, k] :
         {std::array{1, 1, 1}, {1, 67, 35}, {67, 19, 33}, {19, 620, 3}, {37, 41, 1031}}) {
      check<Unit, BFloat16>(m, n, k, 1);
      check<Unit, float>(m, n, k, 0);
    }
    check<Unit, BFloat16>(790, 9, 514, 0, 11);
  }
};

TEST_P(Matmul, SmallShapes) {
  for (const int64_t gap : {0, 3})
    for (const auto &[m, n, k] :
         {std::array{1, 1, 1}, {1, 67, 19}, {67, 1, 19}, {19, 67, 1}, {37, 65, 48}})
      check(m, n, k, gap);
}

TEST_P(Matmul, SeveralRaggedTiles) {
  check(1100, 70, 37, 0);
  check(37, 2200, 30, 1);
  check(70, 37, 2500, 5);
  check(530, 521, 9, 2);
}

TEST_P(Matmul, OneRowInSeveralTasks) {
  check(1, 1103, 131, 1);
  check(1, 5, 40000, 0);
}

TEST_P(Matmul, EveryWidthOfTheLastPanel) {
  for (int64_t n = 4; n <= 132; n += 4)
    check(17, n, 35, 1);
}

TEST_P(Matmul, ABiasThatIsAMatrix) { check(70, 100, 300, 1, 103); }

TEST_P(Matmul, InBf16WithAvx512) { checkBf16<gemm::Avx512>(); }
TEST_P(Matmul, InBf16WithAmx) { checkBf16<gemm::Amx>(); }

INSTANTIATE_TEST_SUITE_P(Forms, Matmul,
                         testing::Combine(testing::Bool(), testing::Bool(), testing::Bool(),
                                          testing::Bool()));

int64_t countTiles(int64_t m, int64_t n, int64_t k, int threads) {
  const MatmulShape shape{m, n, k, false, false, k, n, n, false, false};
  return chooseTiling(shape, {8, 16}, threads).count(shape);
}

TEST(MatmulTiling, GivesEveryThreadAsManyTiles) {
  for (const int threads : {2, 3, 8, 24, 64})
    EXPECT_EQ(countTiles(1536, 768, 768, threads) % threads, 0);
}

TEST(MatmulTiling, CutsNoMoreThanTheThreadsNeed) {
  // 96 columns fit every machine's cache.
  for (const int threads : {1, 2, 3, 8, 24, 64})
    EXPECT_EQ(countTiles(3072, 96, 768, threads), threads);
}

TEST(MatmulTiling, LeavesASmallProductWhole) { EXPECT_EQ(countTiles(64, 64, 16, 64), 1); }

} // namespace
} // namespace gptc::cpu::test
