// LayerNorm and RMSNorm, which differ only in whether a row is centered first.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

/// A tensor as one piece or as equal column ranges. Rotary embedding works on half rows, so an
/// adjacent norm does too, which lets the two ops fuse into one kernel.
using Parts = SmallVector<Expr, 3>;

/// The mean of lhs × rhs over each whole row.
static Expr meanOfProducts(const Parts &lhs, const Parts &rhs) {
  Expr sum = lhs.front() * rhs.front();
  for (auto [left, right] : llvm::drop_begin(llvm::zip_equal(lhs, rhs)))
    sum = sum + left * right;
  const int64_t columns = columnsOf(shapeOf(sum)) * std::ssize(lhs);
  return sum.reduce(Reduction::Sum) * (1.0 / static_cast<double>(columns));
}

/// The factor that normalises each row.
static Expr scaleOf(const Parts &x, const APFloat &epsilon) {
  return 1.0 / (meanOfProducts(x, x) + epsilon.convertToDouble()).apply<SqrtOp>();
}

Expr timesGain(Expr x, Expr gain, bool zeroCentered) {
  // Add at x's shape, so that the sum is part of the same kernel.
  return x * (zeroCentered ? x.getBuilder().make<ConvertOp>(inF32(x), gain) + 1.0 : gain);
}

static Expr join(ExprBuilder &b, ValueRange parts) {
  return b.concat(parts, typeOf(parts.front()).getRank() - 1);
}

static void differentiateNorm(ExprBuilder &b, Gradients &gradients, Value input, Value gain,
                              const APFloat &epsilon, bool centered, bool zeroCentered) {
  auto grad = b.create<NormGradOp>(input.getType(), inF32(gain), input, gain,
                                   gradients.ofResults[0], epsilon, centered, zeroCentered);
  gradients.ofOperands[0] = grad.getInputGradient();
  gradients.ofOperands[1] = grad.getGainGradient();
}

SmallVector<Value> LayerNormOp::decompose(ExprBuilder &b) {
  // Two passes, since mean(x²) - mean(x)² cancels when the mean is large.
  const Expr x = b(getInput()) - b(getInput()).rowMean();
  const Expr scaled = x * scaleOf({x}, getEpsilon()) * b(getGain());
  return {getBias() ? scaled + b(getBias()) : scaled};
}

LogicalResult LayerNormOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (getBias() && gradients.wanted[2])
    gradients.ofOperands[2] = b(gradients.ofResults[0]).sumRows();
  differentiateNorm(b, gradients, getInput(), getGain(), getEpsilon(), /*centered=*/true,
                    /*zeroCentered=*/false);
  return success();
}

SmallVector<Value> RmsNormOp::decompose(ExprBuilder &b) {
  auto rotary = getResult().hasOneUse() ? dyn_cast<RotaryOp>(*getResult().user_begin()) : nullptr;
  const int64_t count = rotary && rotary.pairsHalves() ? 2 : 1;
  const Parts x = b(getInput()).splitColumns(count), gains = b(getGain()).splitColumns(count);
  const Expr scale = scaleOf(x, getEpsilon());
  SmallVector<Value> results;
  for (auto [part, gain] : llvm::zip_equal(x, gains))
    results.push_back(
        timesGain(part * scale, gain, getZeroCentered()).convert(typeOf(*this).getElementType()));
  return {join(b, results)};
}

LogicalResult RmsNormOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  differentiateNorm(b, gradients, getInput(), getGain(), getEpsilon(), /*centered=*/false,
                    getZeroCentered());
  return success();
}

SmallVector<Value> NormGradOp::decompose(ExprBuilder &b) {
  // With n = (x - mean) × scale and g = gradient × gain:
  //   dx = (g - mean(g) - n × mean(g × n)) × scale
  // mean(g × n) is taken as mean(g × (x - mean)) × scale, which shares the variance's sweep.
  const int64_t count = !getCentered() && b(getGradient()).isJoinedFrom(2) ? 2 : 1;
  Parts x = b(getInput()).splitColumns(count);
  const Parts gradients = b(getGradient()).splitColumns(count);
  const Parts gains = b(getGain()).splitColumns(count);
  Parts g;
  for (auto [gradient, gain] : llvm::zip_equal(gradients, gains))
    g.push_back(timesGain(gradient, gain, getZeroCentered()));
  Parts residuals = g;
  if (getCentered()) {
    x[0] = x[0] - x[0].rowMean();
    residuals[0] = g[0] - g[0].rowMean();
  }
  const Expr scale = scaleOf(x, getEpsilon());
  const Expr projection = meanOfProducts(g, x) * scale;
  SmallVector<Value> ofInput, ofGain;
  for (auto [part, gradient, residual] : llvm::zip_equal(x, gradients, residuals)) {
    const Expr normalized = part * scale;
    const Expr inputGradient = (residual - normalized * projection) * scale;
    ofInput.push_back(inputGradient.convert(typeOf(getInputGradient()).getElementType()));
    ofGain.push_back((gradient * normalized).sumRows());
  }
  return {join(b, ofInput), join(b, ofGain)};
}

} // namespace gptc::gpt
