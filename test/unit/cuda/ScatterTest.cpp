// Scatters whose runs of equal ids begin and end everywhere relative to the pieces.
#include "runtime/cuda/ScatterKernels.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

class ScatterTest : public DeviceFixture {
protected:
  template <typename T = float>
  void check(const ScatterShape &shape, const std::vector<int32_t> &ids, int offset = 1) {
    const auto rows = static_cast<int64_t>(ids.size());
    const auto values = randomFloats<T>(rows * shape.strideValues);
    const auto table = randomFloats(shape.tableRows * shape.columns);
    std::vector<double> expected(table.begin(), table.end());
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < shape.columns && ids[row] != shape.skippedId; ++column)
        expected[ids[row] * shape.columns + column] += values[row * shape.strideValues + column];
    const auto compute = [&] {
      float *result = upload(table);
      run(*makeScatter<T>(*device, shape), rows, {upload(ids), uploadAs<T>(values, offset)},
          {result}, cudaWorkspaceBytes(shape, rows));
      return download(result, table.size());
    };
    expectClose(underTwoSeeds(compute), expected, 5e-6);
  }

  /// Low ids are far more frequent, as tokens are.
  std::vector<int32_t> skewedIds(int count, int limit) {
    std::vector<int32_t> ids;
    for (const float value : randomFloats(count))
      ids.push_back(static_cast<int32_t>(std::pow(value, 6) * (limit - 1)));
    return ids;
  }
};

TEST_F(ScatterTest, OneRow) { check({3, 1, 1, -1}, {2}); }
TEST_F(ScatterTest, OneIdThroughout) { check({2, 5, 5, -1}, std::vector<int32_t>(256, 1)); }
TEST_F(ScatterTest, WideStridedRows) { check({11, 300, 303, -1}, skewedIds(97, 11)); }
TEST_F(ScatterTest, ListsOfUnequalLength) { check({70001, 3, 3, -1}, skewedIds(1301, 70001)); }
TEST_F(ScatterTest, SkippedIdAddsNothing) { check({67, 7, 7, 0}, skewedIds(600, 67)); }

TEST_F(ScatterTest, AlignedRowsTakeWideAccesses) {
  check({11, 520, 524, -1}, skewedIds(97, 11), 0);
  check<BFloat16>({11, 1032, 1040, 3, ElementType::BF16}, skewedIds(97, 11), 0);
}

TEST_F(ScatterTest, UnalignedHalves) {
  check<Float16>({11, 24, 24, -1, ElementType::F16}, skewedIds(97, 11));
}

TEST_F(ScatterTest, RunsThatEndWithTheirPieces) {
  std::vector<int32_t> ids;
  for (int i = 0; i < 2 * cudaScatterPiece; ++i)
    ids.insert(ids.end(), {2, 0, 1});
  check({3, 4, 4, -1}, ids);
}

} // namespace
} // namespace gptc::cuda
