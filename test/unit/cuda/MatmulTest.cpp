// Every form of product, on dense operands and on poorly aligned views.
#include "runtime/cuda/MatmulKernels.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

using testing::HasSubstr;
using testing::Not;

class MatmulTest : public DeviceFixture {
protected:
  /// Every operand starts `offset` floats into its buffer. Gaps between C's rows must survive.
  void check(Kernel &kernel, const MatmulShape &shape, int offset) {
    const auto a = randomFloats((shape.transposeA ? shape.k : shape.m) * shape.strideA);
    const auto b = randomFloats((shape.transposeB ? shape.n : shape.k) * shape.strideB);
    const auto bias = randomFloats(shape.n);
    auto c = randomFloats(shape.m * shape.strideC);
    std::vector<double> expected(c.begin(), c.end());
    for (int64_t i = 0; i < shape.m; ++i) {
      for (int64_t j = 0; j < shape.n; ++j) {
        double &sum = expected[i * shape.strideC + j];
        sum = (shape.accumulate ? sum : 0) + (shape.bias ? bias[j] : 0);
        for (int64_t l = 0; l < shape.k; ++l)
          sum += double{a[shape.transposeA ? l * shape.strideA + i : i * shape.strideA + l]} *
                 b[shape.transposeB ? j * shape.strideB + l : l * shape.strideB + j];
        if (!shape.accumulate)
          c[i * shape.strideC + j] = NAN;
      }
    }
    std::vector<const void *> inputs{upload(a, offset), upload(b, offset)};
    if (shape.bias)
      inputs.push_back(upload(bias, offset));
    float *result = upload(c, offset);
    run(kernel, shape.m, inputs, {result}, cudaWorkspaceBytes(shape));
    expectClose(download(result, c.size()), expected, 2e-6);
  }
};

TEST_F(MatmulTest, EveryFormWithStrides) {
  for (int form = 0; form < 16; ++form) {
    SCOPED_TRACE(form);
    const auto has = [form](int bit) { return (form >> bit & 1) != 0; };
    const MatmulShape shape{13, 21, 17, has(0), has(1), 19, 24, 23, has(2), has(3)};
    check(*makeMatmul(*device, shape), shape, 0);
  }
}

TEST_F(MatmulTest, OneRow) {
  const MatmulShape shape{1, 67, 8, false, true, 8, 8, 67, false, false};
  check(*makeMatmul(*device, shape), shape, 0);
}

TEST_F(MatmulTest, EachAlignmentGetsItsOwnPlanAndAnUnfusedBiasIsReported) {
  const MatmulShape shape{5, 320, 16, false, true, 64, 64, 384, true, true};
  const auto kernel = makeMatmul(*device, shape);
  check(*kernel, shape, 0);
  check(*kernel, shape, 4);
  EXPECT_THAT(kernel->describe(), Not(HasSubstr("bias")));
  check(*kernel, shape, 1);
  check(*kernel, shape, 0);
  EXPECT_THAT(kernel->describe(), HasSubstr("bias in a second kernel"));
}

TEST(MatmulWorkspaceTest, StaysWithinTheCap) {
  EXPECT_EQ(cudaWorkspaceBytes(MatmulShape{8192, 128256, 4096, false, true, 0, 0, 0, false, false}),
            32 << 20);
}

} // namespace
} // namespace gptc::cuda
