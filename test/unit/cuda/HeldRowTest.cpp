// The loss kernel in its generated form: a held row, and a column that is singled out.
#include "runtime/cuda/Rows.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

using testing::HasSubstr;

/// Replaces each row of logits with the softmax less the target, and stores the row's loss.
template <typename RowTeam, typename T>
__global__ void __launch_bounds__(RowTeam::blockThreads, 1)
    loss(Rows rows, const T *in, const int32_t *targets, T *out, float *losses) {
  constexpr int columns = RowTeam::rowColumns;
  RowTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
    const auto held = team.hold(in + row * columns);
    const int32_t target = loadScalar(targets + row);
    auto logSum = team.logSumExp();
    auto chosen = team.sum();
    team.sweep(target, [&](auto lanes) {
      const auto x = held.load(lanes);
      logSum.add(lanes, x);
      chosen.add(lanes, math::select(lanes.isColumn(target), x, lanes.splat(0.0F)));
    });
    const float offset = logSum.finish(), ofTarget = chosen.finish();
    const auto asFloat = static_cast<float>(target); // As tensor parallelism compares.
    team.sweep(asFloat, [&](auto lanes) {
      const auto p = math::exp(held.load(lanes) - lanes.splat(offset));
      const auto gradient = math::select(lanes.isColumn(asFloat), p - lanes.splat(1.0F), p);
      return [=] { lanes.store(out + row * columns, gradient); };
    });
    team.storeScalar(losses + row, offset - ofTarget);
  }
}

class HeldRowTest : public DeviceFixture {
protected:
  /// Returns the kernel's description.
  template <typename T, int Columns, int Threads>
  std::string checkLoss() {
    using RowTeam = Team<Columns, Threads, 16 / sizeof(T), true>;
    // In registers, in shared memory, in the last step, and nowhere.
    const std::vector<int32_t> targets{0, Columns / 2 + 3, Columns - 1, -1, Columns};
    const int64_t rows = std::ssize(targets);
    const std::vector<float> logits = randomFloats<T>(rows * Columns);
    T *matrix = uploadAs<T>(logits);
    float *losses = allocate(rows);
    const auto kernel = makeRowKernel<loss<RowTeam, T>, RowTeam>(*device, {});
    run(*kernel, rows, {matrix, upload(targets)}, {matrix, losses});
    const std::vector<float> gradients = downloadFloats(matrix, rows * Columns);

    std::vector<double> expectedLosses;
    for (int64_t row = 0; row < rows; ++row) {
      const float *ofRow = &logits[row * Columns];
      double sum = 0, chosen = 0, worst = 0;
      for (int column = 0; column < Columns; ++column)
        sum += std::exp(double{ofRow[column]});
      for (int column = 0; column < Columns; ++column) {
        const double expected = std::exp(double{ofRow[column]}) / sum - (column == targets[row]);
        chosen += column == targets[row] ? ofRow[column] : 0;
        const double error = std::abs(gradients[row * Columns + column] / expected - 1);
        worst = std::isnan(error) ? INFINITY : std::max(error, worst);
      }
      EXPECT_LE(worst, roundingOf<T> + 1e-5) << "row " << row;
      expectedLosses.push_back(std::log(sum) - chosen);
    }
    expectClose(download(losses, rows), expectedLosses, 2e-6);
    return kernel->describe();
  }
};

TEST_F(HeldRowTest, MatchesTheDefinition) {
  checkLoss<BFloat16, 50304, 512>();
  checkLoss<BFloat16, 128256, 1024>();
  checkLoss<BFloat16, 262144, 1024>();
  checkLoss<float, 8256, 512>();
}

#ifdef GPTC_EMULATED
TEST_F(HeldRowTest, HopperReadsEachLogitOnce) {
  const auto bytesForEachLogit = [](int columns) {
    return static_cast<double>(std::exchange(emulator::globalBytesLoaded, 0)) / (5 * columns);
  };
  // Besides, each thread loads its row's target.
  emulate(90);
  bytesForEachLogit(1);
  EXPECT_THAT((checkLoss<BFloat16, 128256, 1024>()), HasSubstr("holding each row"));
  EXPECT_DOUBLE_EQ(bytesForEachLogit(128256), 2 + 4.0 * 1024 / 128256);
  EXPECT_THAT((checkLoss<BFloat16, 50304, 512>()), HasSubstr("holding each row"));
  EXPECT_DOUBLE_EQ(bytesForEachLogit(50304), 2 + 4.0 * 512 / 50304);

  emulate(89);
  EXPECT_THAT((checkLoss<BFloat16, 128256, 1024>()), HasSubstr("about 50% of each row again"));
  EXPECT_NEAR(bytesForEachLogit(128256), 3, 0.02);
}
#endif

} // namespace
} // namespace gptc::cuda
