// The causal convolution and the gated delta rule.
#include "runtime/cpu/CausalConv.h"
#include "runtime/cpu/GatedDeltaRule.h"
#include "test/unit/cpu/Harness.h"
#include "test/unit/cuda/RecurrentCases.h"

namespace gptc::cpu::test {
namespace {

using recurrent::Cases, recurrent::convShape, recurrent::deltaShape;

/// Expects the same bits from one thread and from two.
void onEachThreadCount(const std::function<void(Cases &)> &check) {
  std::vector<double> results[2];
  for (const int threads : {1, 2}) {
    const auto device = makeDevice(threads);
    Cases cases(*device, Backend::Cpu, threads);
    check(cases);
    results[threads - 1] = cases.results;
  }
  EXPECT_TRUE(results[0] == results[1]);
}

TEST(CausalConvTest, CachedInSteps) {
  onEachThreadCount([](Cases &cases) {
    cases.checkConv(convShape(70, 301, 4), makeCausalConv<301, 4>, {1, 2, 60, 1, 0, 1, 9});
    cases.checkConv(convShape(2, 301, 4), makeCausalConv<301, 4>);
  });
}

TEST(CausalConvTest, DocumentsInBf16) {
  onEachThreadCount([](Cases &cases) {
    cases.rounding = oneRounding;
    cases.cuts = {1, 2, 30, 63, 65};
    cases.checkConv(convShape(70, 5, 3, ElementType::BF16), makeCausalConv<5, 3, BFloat16>);
  });
}

template <int KeySize, int ValueSize, typename Element = float>
void checkDeltaRule(Cases &cases, int64_t sequence, int64_t heads, int64_t keyHeads, double fastest,
                    const std::vector<int> &steps = {}) {
  const ElementType type = sizeof(Element) == 2 ? ElementType::BF16 : ElementType::F32;
  cases.checkDelta(deltaShape(sequence, heads, keyHeads, KeySize, ValueSize, type),
                   makeGatedDeltaRule<KeySize, ValueSize, false, Element>,
                   makeGatedDeltaRule<KeySize, ValueSize, true, Element>, fastest, steps);
}

TEST(GatedDeltaRuleTest, GroupsCachedInSteps) {
  onEachThreadCount(
      [](Cases &cases) { checkDeltaRule<20, 37>(cases, 141, 4, 2, 0.1, {1, 3, 70, 1, 62, 0, 9}); });
}

TEST(GatedDeltaRuleTest, OneTokenAndWholeChunks) {
  onEachThreadCount([](Cases &cases) {
    for (const int sequence : {1, 64, 65, 128})
      checkDeltaRule<20, 37>(cases, sequence, 1, 1, 0.1);
  });
}

TEST(GatedDeltaRuleTest, DecaysThatUnderflow) {
  onEachThreadCount([](Cases &cases) { checkDeltaRule<20, 37>(cases, 141, 2, 1, 1000); });
}

TEST(GatedDeltaRuleTest, DocumentsInBf16) {
  onEachThreadCount([](Cases &cases) {
    cases.rounding = oneRounding;
    cases.cuts = {1, 2, 63, 128, 140};
    checkDeltaRule<128, 4, BFloat16>(cases, 270, 3, 1, 0.1);
  });
}

} // namespace
} // namespace gptc::cpu::test
