// LayerNorm and RMSNorm, which differ only in whether a row is centered first.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

/// The normalised rows, and the factor that made them so.
static std::pair<Expr, Expr> normalize(Expr x, const APFloat &epsilon, bool centered) {
  // Two passes, since mean(x²) - mean(x)² cancels when the mean is large.
  if (centered)
    x = x - x.rowMean();
  const Expr scale = 1.0 / ((x * x).rowMean() + epsilon.convertToDouble()).apply<SqrtOp>();
  return {x * scale, scale};
}

static void differentiateNorm(ExprBuilder &b, Gradients &gradients, Value input, Value gain,
                              const APFloat &epsilon, bool centered) {
  auto grad = b.create<NormGradOp>(input.getType(), inF32(gain), input, gain,
                                   gradients.ofResults[0], epsilon, centered);
  gradients.ofOperands[0] = grad.getInputGradient();
  gradients.ofOperands[1] = grad.getGainGradient();
}

SmallVector<Value> LayerNormOp::decompose(ExprBuilder &b) {
  const Expr scaled =
      normalize(b(getInput()), getEpsilon(), /*centered=*/true).first * b(getGain());
  return {getBias() ? scaled + b(getBias()) : scaled};
}

LogicalResult LayerNormOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (getBias() && gradients.wanted[2])
    gradients.ofOperands[2] = b(gradients.ofResults[0]).sumRows();
  differentiateNorm(b, gradients, getInput(), getGain(), getEpsilon(), /*centered=*/true);
  return success();
}

SmallVector<Value> RmsNormOp::decompose(ExprBuilder &b) {
  return {normalize(b(getInput()), getEpsilon(), /*centered=*/false).first * b(getGain())};
}

LogicalResult RmsNormOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  differentiateNorm(b, gradients, getInput(), getGain(), getEpsilon(), /*centered=*/false);
  return success();
}

SmallVector<Value> NormGradOp::decompose(ExprBuilder &b) {
  // With n = (x - mean) × scale and g = gradient × gain:
  //   dx = (g - mean(g) - n × mean(g × n)) × scale
  // mean(g × n) is taken as mean(g × (x - mean)) × scale, which shares the variance's sweep.
  Expr x = b(getInput());
  const Expr gradient = b(getGradient());
  const Expr g = gradient * b(getGain());
  Expr residual = g;
  if (getCentered()) {
    x = x - x.rowMean();
    residual = g - g.rowMean();
  }
  const auto [normalized, scale] = normalize(x, getEpsilon(), /*centered=*/false);
  const Expr projection = (g * x).rowMean() * scale;
  const Expr inputGradient = (residual - normalized * projection) * scale;
  return {inputGradient, (gradient * normalized).sumRows()};
}

} // namespace gptc::gpt
