// Scatter must give exactly the bits of a serial loop.
#include "runtime/cpu/Scatter.h"
#include "support/base/Error.h"
#include "test/unit/cpu/Harness.h"

namespace gptc::cpu::test {
namespace {

TEST(Scatter, AddsInRowOrder) {
  const int64_t rows = 3000, columns = 37;
  const Matrix values = Matrix(rows, columns, 3).randomize(1);
  std::vector<int32_t> ids(rows);
  for (int64_t row = 0; row < rows; ++row)
    ids[row] = mix64(row) % 11;

  for (const int32_t skipped : {-1, 4})
    for (const int threads : {1, 2}) {
      std::vector<float> table = randomFloats(11 * columns, 2), expected = table;
      for (int64_t row = 0; row < rows; ++row)
        for (int64_t column = 0; column < columns && ids[row] != skipped; ++column)
          expected[ids[row] * columns + column] += values.values[values.index(row, column)];
      const auto device = makeDevice(threads);
      run(*device, makeScatter(*device, {11, columns, values.stride, skipped}),
          {rows, {ids.data(), values.values.data()}, {table.data()}});
      EXPECT_EQ(table, expected);
    }
}

TEST(Scatter, RefusesAnIdOutsideTheTable) {
  const auto device = makeDevice(1);
  const float value = 1;
  float table = 0;
  for (const int32_t id : {1, -2})
    EXPECT_THROW(run(*device, makeScatter(*device, {1, 1, 1, -1}), {1, {&id, &value}, {&table}}),
                 RunError);
}

} // namespace
} // namespace gptc::cpu::test
