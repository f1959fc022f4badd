// The GPU's figures come from other projects' reports, and none was measured with gptc.
// docs/guide/planning.md lists them, and docs/reference/performance.md compares the results with
// published runs.
#include "KernelRates.h"

#include "gptc/Dialect/Exec/Ops.h"

using namespace mlir;

namespace gptc {
namespace {

/// Attention's FLOP rates over a very long sequence, as fractions of the card's rate in large
/// GEMMs. The backward pass is counted as five GEMMs.
struct AttentionShares {
  double forward, backward, cudnnForward, cudnnBackward, cudnnAtomic;
};
/// Index 0 is for head sizes up to 64, and index 1 for larger heads. gptc's flash kernels do not
/// use Hopper-specific instructions.
constexpr AttentionShares onHopper[] = {{0.50, 0.37, 0.71, 0.50, 0.69},
                                        {0.55, 0.42, 1.03, 0.66, 0.90}};
constexpr AttentionShares onAmpere[] = {{0.80, 0.55, 0.80, 0.55, 0.72},
                                        {0.85, 0.58, 0.85, 0.58, 0.76}};
/// The length at which attention reaches half of its rate: tiles on the diagonal are half empty.
constexpr double halfRateTokens = 560;

double attentionOnGpu(exec::AttentionOp attention, const Hardware &hardware) {
  constexpr double plainTiles = 0.3;
  if (!attention.getFlash() || hardware.sm < 80)
    return hardware.limits.fp32 * plainTiles;
  const AttentionShape shape = attention.getShape();
  const bool blackwell = hardware.sm / 10 == 10;
  const AttentionShares &shares =
      (hardware.sm == 90 || blackwell ? onHopper : onAmpere)[shape.headSize > 64];
  double share = shape.backward ? shares.backward : shares.forward;
  if (shape.cudnn)
    share = !shape.backward ? shares.cudnnForward
            : shape.atomic  ? shares.cudnnAtomic
                            : shares.cudnnBackward;
  else if (blackwell) // Blackwell's doubled tensor-core rate needs newer instructions.
    share /= 2;
  const auto tokens = static_cast<double>(shape.window ? shape.window : shape.sequence);
  const double counted = shape.backward ? 4.0 / 5 : 1;
  return hardware.limits.half * hardware.productShare * share * counted * tokens /
         (tokens + halfRateTokens);
}

/// A small weight's gradient has too few tiles to fill the GPU, unless it splits k.
double productOnGpu(Operation *kernel) {
  constexpr int64_t smallWeight = 16 << 20;
  constexpr double ofSmallWeight = 0.87;
  auto matmul = dyn_cast<exec::MatmulOp>(kernel);
  return matmul && matmul.getTransposeA() && matmul.getM() * matmul.getN() < smallWeight
             ? ofSmallWeight
             : 1;
}

} // namespace

double expectedFlopRate(Operation *kernel, const Hardware &hardware) {
  const bool cpu = hardware.gpu.empty();
  const double peak = hardware.limits.flops(exec::arithmeticOf(kernel));
  if (auto attention = dyn_cast<exec::AttentionOp>(kernel))
    return cpu ? hardware.limits.fp32 * 0.45 : attentionOnGpu(attention, hardware);
  // Its products are small, and its chunks follow one another, so tensor cores help little.
  if (isa<exec::GatedDeltaRuleOp>(kernel))
    return hardware.limits.fp32 * (cpu ? 0.45 : 0.4);
  if (exec::isGemm(kernel))
    return peak * hardware.productShare * (cpu ? 1 : productOnGpu(kernel));
  return peak * (cpu ? 0.15 : 0.5);
}

} // namespace gptc
