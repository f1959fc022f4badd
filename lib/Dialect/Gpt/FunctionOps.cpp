// Common functions. A function has its own gradient rule only where differentiating its formula
// would overflow, lose precision or keep more values alive.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

using enum Comparison;

SmallVector<Value> AbsOp::decompose(ExprBuilder &b) {
  // Treat 0 separately so that its gradient is 0, as in PyTorch.
  const Expr x = b(getInput()), zero = b.constant(0);
  return {b.where(x, Less, zero, -x, b.where(x, Equal, zero, zero, x))};
}

SmallVector<Value> SquareOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput()).widen();
  return {x * x};
}

SmallVector<Value> RsqrtOp::decompose(ExprBuilder &b) {
  return {1.0 / b(getInput()).apply<SqrtOp>()};
}

SmallVector<Value> ReluOp::decompose(ExprBuilder &b) {
  const Expr zero = b.constant(0);
  return {b.where(getInput(), LessEqual, zero, zero, getInput())};
}

SmallVector<Value> SigmoidOp::decompose(ExprBuilder &b) {
  return {1.0 / ((-b(getInput())).apply<ExpOp>() + 1.0)};
}

LogicalResult SigmoidOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b(gradients.ofResults[0]) * b(*this) * (1.0 - b(*this));
  return success();
}

SmallVector<Value> SiluOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput()).widen();
  return {x * x.apply<SigmoidOp>()};
}

SmallVector<Value> SoftplusOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput()).widen();
  const Expr small = (-x.apply<AbsOp>()).apply<ExpOp>();
  // For tiny values, 1 + small loses precision, so use the Taylor series of ln(1 + small).
  const Expr series = small * (1.0 - small * (0.5 - small * (1.0 / 3)));
  constexpr double seriesBelow = 0x1p-7;
  return {x.apply<ReluOp>() +
          b.where(small, Less, b.constant(seriesBelow), series, (small + 1.0).apply<LogOp>())};
}

LogicalResult SoftplusOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b(gradients.ofResults[0]) * b(getInput()).apply<SigmoidOp>();
  return success();
}

SmallVector<Value> DetachOp::decompose(ExprBuilder & /*b*/) { return {getInput()}; }

LogicalResult DetachOp::differentiate(ExprBuilder & /*b*/, Gradients & /*gradients*/) {
  return success();
}

SmallVector<Value> MaxOp::decompose(ExprBuilder &b) {
  return {b.make<WhereOp>(inF32(*this), Less, getLhs(), getRhs(), getRhs(), getLhs())};
}

SmallVector<Value> MinOp::decompose(ExprBuilder &b) {
  return {b.make<WhereOp>(inF32(*this), Less, getRhs(), getLhs(), getRhs(), getLhs())};
}

SmallVector<Value> SoftmaxOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput());
  return {(x - x.reduce(Reduction::LogSumExp)).apply<ExpOp>()};
}

LogicalResult SoftmaxOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Expr g = b(gradients.ofResults[0]), y = b(*this);
  gradients.ofOperands[0] = y * (g - (g * y).reduce(Reduction::Sum));
  return success();
}

} // namespace gptc::gpt
