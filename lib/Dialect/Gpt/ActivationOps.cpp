// GELU, SwiGLU and dropout.
#include "gptc/Dialect/Gpt/Expr.h"

#include <numbers>

using namespace mlir;

namespace gptc::gpt {

static constexpr double rootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
static constexpr double geluCubic = 0.044715;

/// The function, from -1 to 1, that makes gelu(x) = x (1 + step(x)) / 2.
static Expr geluStep(Expr x, bool tanh) {
  if (tanh)
    return (x * (x * x * (rootTwoOverPi * geluCubic) + rootTwoOverPi)).apply<TanhOp>();
  return (x * (1 / std::numbers::sqrt2)).apply<ErfOp>();
}

SmallVector<Value> GeluOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput());
  return {x * (geluStep(x, getTanh()) * 0.5 + 0.5)};
}

LogicalResult GeluOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] =
      b.make<GeluGradOp>(getType(), getInput(), gradients.ofResults[0], getTanh());
  return success();
}

SmallVector<Value> GeluGradOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput());
  const Expr step = geluStep(x, getTanh());
  const double halfRoot = rootTwoOverPi / 2;
  const Expr halfSlope = getTanh()
                             ? (1.0 - step * step) * (x * x * (3 * geluCubic * halfRoot) + halfRoot)
                             : (x * x * -0.5).apply<ExpOp>() * halfRoot;
  return {b(getGradient()) * (step * 0.5 + 0.5 + x * halfSlope)};
}

SmallVector<Value> SwigluOp::decompose(ExprBuilder &b) {
  const Expr gate = b(getGate());
  return {gate * gate.apply<SigmoidOp>() * b(getUp())};
}

LogicalResult SwigluOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  auto grad =
      b.create<SwigluGradOp>(getType(), getType(), getGate(), getUp(), gradients.ofResults[0]);
  gradients.ofOperands = {grad.getGateGradient(), grad.getUpGradient()};
  return success();
}

SmallVector<Value> SwigluGradOp::decompose(ExprBuilder &b) {
  const Expr gate = b(getGate());
  const Expr open = gate.apply<SigmoidOp>();
  const Expr gated = b(getGradient()) * open;
  return {gated * b(getUp()) * (gate * (1.0 - open) + 1.0), gated * gate};
}

SmallVector<Value> DropoutOp::decompose(ExprBuilder &b) {
  if (!getKey())
    return {getInput()};
  const Expr x = b(getInput());
  const double rate = getRate().convertToDouble();
  const Expr draw = b.uniform(shapeOf(x), getKey(), getSite(), getRandomSliceAttr());
  return {b.where(draw, Comparison::Less, b.constant(rate), x.constant(0), x * (1 / (1 - rate)))};
}

LogicalResult DropoutOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  // The same site draws the same mask, so none is stored.
  gradients.ofOperands[0] = b.make<DropoutOp>(getType(), gradients.ofResults[0], getKey(),
                                              getRate(), getSite(), getRandomSliceAttr());
  return success();
}

Value DropoutOp::setTraining(Value key, int64_t &site) {
  if (!key || getRate().isZero())
    return getInput();
  getKeyMutable().assign(key);
  setSite(site++);
  return nullptr;
}

/// The random values can be indexed only if a rank has one contiguous range of columns.
bool DropoutOp::acceptsSplit(int64_t dimension, bool contiguous) {
  return contiguous && dimension + 1 == getType().getRank();
}

void DropoutOp::localize(ArrayRef<int64_t> whole, bool byTokens) {
  const ArrayRef<int64_t> shape = getType().getShape();
  const int64_t sampleParts = getRandomSlice() ? getRandomSlice()->getSampleParts() : 1;
  setRandomSliceAttr(RandomSliceAttr::get(getContext(), rowsOf(whole.drop_front()), 0,
                                          byTokens ? rowsOf(shape) : 0, 0,
                                          byTokens ? 0 : shape.back(), sampleParts));
}

} // namespace gptc::gpt
