// Every form of product, on dense operands and on poorly aligned views.
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/trial/TrialJudge.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

using testing::HasSubstr;
using testing::Not;

class MatmulTest : public DeviceFixture {
protected:
  /// Every operand starts `offset` elements into its buffer. Gaps between C's rows must survive.
  template <typename In = float, typename Out = float>
  void check(Kernel &kernel, const MatmulShape &shape, int offset, double tolerance = 2e-6) {
    const auto a = randomFloats<In>((shape.transposeA ? shape.k : shape.m) * shape.strideA);
    const auto b = randomFloats<In>((shape.transposeB ? shape.n : shape.k) * shape.strideB);
    const auto bias = randomFloats<Out>(shape.m * shape.strideBias + shape.n);
    auto c = randomFloats<Out>(shape.m * shape.strideC);
    std::vector<double> expected(c.begin(), c.end());
    for (int64_t i = 0; i < shape.m; ++i) {
      for (int64_t j = 0; j < shape.n; ++j) {
        double &sum = expected[i * shape.strideC + j];
        sum = (shape.accumulate ? sum : 0) + (shape.bias ? bias[i * shape.strideBias + j] : 0);
        for (int64_t l = 0; l < shape.k; ++l)
          sum += double{a[shape.transposeA ? l * shape.strideA + i : i * shape.strideA + l]} *
                 b[shape.transposeB ? j * shape.strideB + l : l * shape.strideB + j];
        if (!shape.accumulate)
          c[i * shape.strideC + j] = NAN;
      }
    }
    std::vector<const void *> inputs{uploadAs<In>(a, offset), uploadAs<In>(b, offset)};
    if (shape.bias)
      inputs.push_back(uploadAs<Out>(bias, offset));
    Out *result = uploadAs<Out>(c, offset);
    run(kernel, shape.m, inputs, std::vector<void *>{result}, cudaWorkspaceBytes(shape));
    expectClose(downloadFloats(result, c.size()), expected, tolerance);
  }

  /// A layer's three products: with a bias, plain, and adding to an fp32 gradient.
  template <typename T>
  void checkLayer(int offset) {
    constexpr ElementType half = elementTypeOf<T>;
    const MatmulShape forward{40, 72, 136, false, true, 136, 136, 72, true, false, half, half};
    const MatmulShape backward{40, 136, 72, false, false, 72, 136, 136, false, false, half, half};
    const MatmulShape weights{72, 136, 40, true, false, 72, 136, 136, false, true, half};
    // A bias that is added in a second kernel makes two roundings.
    check<T, T>(*makeMatmul<T>(*device, forward), forward, offset, 2 * roundingOf<T>);
    check<T, T>(*makeMatmul<T>(*device, backward), backward, offset, roundingOf<T>);
    check<T, float>(*makeMatmul(*device, weights), weights, offset, 1e-5);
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

TEST_F(MatmulTest, AddsAMatrix) {
  for (const int offset : {0, 1}) {
    MatmulShape shape{13, 24, 17, false, true, 20, 20, 24, true, false};
    shape.strideBias = 28;
    check(*makeMatmul(*device, shape), shape, offset);
  }
}

TEST_F(MatmulTest, OneRow) {
  const MatmulShape shape{1, 67, 8, false, true, 8, 8, 67, false, false};
  check(*makeMatmul(*device, shape), shape, 0);
}

TEST_F(MatmulTest, Fp16) {
  checkLayer<Float16>(0);
  checkLayer<Float16>(1);
}

TEST_F(MatmulTest, Bf16AndTf32) {
  if (builtSm < 80)
    GTEST_SKIP() << "these need sm_80";
  checkLayer<BFloat16>(0);
  checkLayer<BFloat16>(1);
  MatmulShape shape{32, 32, 16, false, true, 16, 16, 32, false, false};
  shape.tf32 = true;
  check(*makeMatmul(*device, shape), shape, 0, 16 * 2 * roundingOf<Float16>);
}

/// With ones for operands, each result counts the terms that were added.
TEST_F(MatmulTest, AddsEveryTermOfALongProduct) {
  for (const int64_t k : {4096 + 8, 16384 + 40, 16384}) {
    const MatmulShape shape{16, 16, k, true, false, 16, 16, 16, false, false, ElementType::F16};
    const Float16 *ones = uploadAs<Float16>(std::vector<float>(16 * k, 1));
    float *result = allocate(16 * 16);
    run(*makeMatmul(*device, shape), 16, {ones, ones}, {result}, cudaWorkspaceBytes(shape));
    EXPECT_THAT(download(result, 16 * 16), testing::Each(k));
  }
}

TEST_F(MatmulTest, EveryAlgorithmPassesTheTrialAndItsChoiceIsTaken) {
  setenv("GPTC_CACHE", "/dev/null/none", 1);
  constexpr ElementType half = ElementType::F16;
  const MatmulShape shape{64, 48, 1024, true, false, 72, 48, 56, false, true, half};
  const std::vector<const void *> inputs{allocate<Float16>(1024 * 72),
                                         allocate<Float16>(1024 * 48)};
  void *output = allocate(64 * 56);
  const Call call{64, inputs.data(), &output, device->allocate(cudaWorkspaceBytes(shape)), nullptr};
  const auto tried = makeMatmul(*device, shape);
  const Trial trial = *dynamic_cast<ChoosingKernel &>(*tried).trialFor(call);
  TrialResults results;
  const Verdict &verdict = results.verdicts[trial.problem] =
      judgeTrial(*device, trial, call, {TrialPolicy::Timing::Always});
  EXPECT_THAT(verdict.faults, testing::IsEmpty());
  ASSERT_GT(verdict.seconds.size(), 1U);
  for (const auto &[candidate, seconds] : verdict.seconds)
    EXPECT_LE(verdict.seconds.at(verdict.choice), 1.03 * seconds) << candidate;

  device->trials = &results;
  const auto kernel = makeMatmul(*device, shape);
  check<Float16, float>(*kernel, shape, 0, 1e-4);
  EXPECT_THAT(kernel->describe(), HasSubstr("chosen by timing"));
}

TEST_F(MatmulTest, EachAlignmentGetsItsOwnPlanAndAnUnfusedBiasIsReported) {
  const MatmulShape shape{5, 320, 16, false, true, 64, 64, 384, true, true};
  const auto kernel = makeMatmul(*device, shape);
  check(*kernel, shape, 0);
  check(*kernel, shape, 4);
  EXPECT_THAT(kernel->describe(), Not(HasSubstr("bias")));
  check(*kernel, shape, 1);
  check(*kernel, shape, 0);
  EXPECT_THAT(kernel->describe(), HasSubstr("not multiples of 16 bytes"));
#ifdef GPTC_EMULATED // The real library may well fuse this one too.
  EXPECT_THAT(kernel->describe(), HasSubstr("bias in a second kernel"));
#endif
}

TEST(MatmulWorkspaceTest, StaysWithinTheCap) {
  EXPECT_EQ(cudaWorkspaceBytes(MatmulShape{8192, 128256, 4096, false, true, 0, 0, 0, false, false}),
            32 << 20);
}

TEST(MatmulWorkspaceTest, AWeightsGradientHasRoomToSplitK) {
  const auto ofGradient = [](int64_t m, int64_t n) {
    return cudaWorkspaceBytes(MatmulShape{m, n, 65536, true, false, 0, 0, 0, false, true});
  };
  EXPECT_EQ(ofGradient(3072, 768), 128 << 20);
  EXPECT_EQ(ofGradient(128256, 768), 32 << 20); // Not even one slice would fit.
}

} // namespace
} // namespace gptc::cuda
