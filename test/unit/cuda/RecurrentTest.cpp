// The causal convolution and the gated delta rule.
#include "runtime/cuda/CausalConvKernels.h"
#include "runtime/cuda/GatedDeltaRuleKernels.h"
#include "test/unit/cuda/DeviceFixture.h"
#include "test/unit/cuda/RecurrentCases.h"

namespace gptc::cuda {
namespace {

using recurrent::Cases, recurrent::convShape, recurrent::deltaShape;

class RecurrentTest : public DeviceFixture {
protected:
  void check(const std::function<void(Cases &)> &run) {
    underTwoSeeds([&] {
      Cases cases(*device, Backend::Cuda);
      run(cases);
      return std::vector<float>(cases.results.begin(), cases.results.end());
    });
  }

  /// In 16 bits, the operands of up to four products in a row are rounded.
  template <typename T>
  static void checkDeltaRule(Cases &cases, GatedDeltaRuleShape shape, double fastest,
                             const std::vector<int> &steps = {}) {
    cases.rounding = 4 * roundingOf<T>;
    shape.type = elementTypeOf<T>;
    cases.checkDelta(shape, makeGatedDeltaRule<false, T>, makeGatedDeltaRule<true, T>, fastest,
                     steps);
  }
};

TEST_F(RecurrentTest, ConvolutionCachedInSteps) {
  check([](Cases &cases) {
    cases.checkConv(convShape(90, 131, 4), makeCausalConv<4>, {1, 2, 70, 1, 0, 1, 9});
    cases.checkConv(convShape(2, 3, 4), makeCausalConv<4>);
  });
}

TEST_F(RecurrentTest, ConvolutionOfDocumentsInFp16) {
  check([](Cases &cases) {
    cases.rounding = roundingOf<Float16>;
    cases.cuts = {1, 2, 30, 62, 64};
    cases.checkConv(convShape(70, 5, 3, ElementType::F16), makeCausalConv<3, Float16>);
  });
}

TEST_F(RecurrentTest, DeltaRuleOfGroupsCachedInSteps) {
  check([](Cases &cases) {
    checkDeltaRule<float>(cases, deltaShape(141, 4, 2, 4, 7), 0.1, {1, 3, 70, 1, 62, 0, 9});
  });
}

TEST_F(RecurrentTest, DeltaRuleOfSeveralSlabs) {
  check([](Cases &cases) { checkDeltaRule<float>(cases, deltaShape(130, 1, 1, 70, 100), 0.1); });
}

TEST_F(RecurrentTest, DeltaRuleWithDecaysThatUnderflow) {
  check([](Cases &cases) {
    for (const int sequence : {1, 128})
      checkDeltaRule<float>(cases, deltaShape(sequence, 1, 1, 8, 8), 1000);
  });
}

TEST_F(RecurrentTest, DeltaRuleOfDocumentsOnTensorCores) {
  check([](Cases &cases) {
    cases.cuts = {1, 2, 63, 140};
    checkDeltaRule<BFloat16>(cases, deltaShape(200, 2, 1, 72, 40), 0.1);
  });
}

} // namespace
} // namespace gptc::cuda
