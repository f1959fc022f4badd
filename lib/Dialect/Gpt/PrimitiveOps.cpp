// Elementwise arithmetic, indices and sums.
#include "gptc/Dialect/Gpt/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace gptc::gpt {

/// Sets the gradient of each wanted operand to `partial` of it and of the result's gradient, summed
/// over where the operand was broadcast.
static LogicalResult chain(Operation *op, ExprBuilder &b, Gradients &gradients,
                           function_ref<Expr(size_t, Expr)> partial) {
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (gradients.wanted[index])
      gradients.ofOperands[index] =
          partial(index, b(gradients.ofResults[0])).sumTo(shapeOf(operand));
  return success();
}

static Expr unchanged(size_t /*operand*/, Expr gradient) { return gradient; }

LogicalResult AddOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, unchanged);
}

LogicalResult BroadcastOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, unchanged);
}

// Autodiff gives each gradient its value's type.
LogicalResult ConvertOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, unchanged);
}

LogicalResult SubOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, [](size_t index, Expr g) { return index ? -g : g; });
}

LogicalResult MulOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients,
               [&](size_t index, Expr g) { return g * b(getOperand(1 - index)); });
}

LogicalResult DivOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, [&](size_t index, Expr g) {
    const Expr scaled = g / b(getRhs());
    return index ? -scaled * (b(getLhs()) / b(getRhs())) : scaled;
  });
}

LogicalResult PowOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Expr base = b(getLhs()), exponent = b(getRhs());
  return chain(*this, b, gradients, [&](size_t index, Expr g) {
    // Where the base or the exponent is 0, the formula would multiply 0 by infinity, so return the
    // limit, 0.
    const Expr zero = b.constant(0);
    if (index)
      return b.where(base, Comparison::Equal, zero, zero, g * b(*this) * base.apply<LogOp>());
    auto known = exponent.getDefiningOp<ConstantOp>();
    const Expr lower = known ? b.constant(known.getValue().convertToDouble() - 1) : exponent + -1.0;
    return b.where(exponent, Comparison::Equal, zero, zero,
                   g * exponent * base.apply<PowOp>(lower));
  });
}

LogicalResult NegOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, [](size_t, Expr g) { return -g; });
}

LogicalResult ExpOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, [&](size_t, Expr g) { return g * b(*this); });
}

LogicalResult LogOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, [&](size_t, Expr g) { return g / b(getInput()); });
}

LogicalResult SqrtOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients, [&](size_t, Expr g) { return g * 0.5 / b(*this); });
}

LogicalResult TanhOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients,
               [&](size_t, Expr g) { return g * (1.0 - b(*this) * b(*this)); });
}

LogicalResult ErfOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Expr x = b(getInput());
  return chain(*this, b, gradients, [&](size_t, Expr g) {
    return g * ((-(x * x)).apply<ExpOp>() * (2 * std::numbers::inv_sqrtpi));
  });
}

LogicalResult SinOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients,
               [&](size_t, Expr g) { return g * b(getInput()).apply<CosOp>(); });
}

LogicalResult CosOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return chain(*this, b, gradients,
               [&](size_t, Expr g) { return -(g * b(getInput()).apply<SinOp>()); });
}

LogicalResult WhereOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.wanted[0] = gradients.wanted[1] = false;
  return chain(*this, b, gradients, [&](size_t index, Expr g) {
    const Expr zero = b.constant(0);
    return b.where(getLhs(), getComparison(), getRhs(), index == 2 ? g : zero,
                   index == 2 ? zero : g);
  });
}

LogicalResult ReduceOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Expr x = b(getInput()), g = b(gradients.ofResults[0]);
  const auto spread = [&](Expr each) { return b.make<BroadcastOp>(inF32(x), each.widen()); };
  Value &result = gradients.ofOperands[0];
  switch (getReduction()) {
  case Reduction::Sum:
    result = spread(g);
    break;
  case Reduction::Mean:
    result = spread(g * (1.0 / static_cast<double>(columnsOf(shapeOf(x)))));
    break;
  case Reduction::LogSumExp:
    result = g * (x - b(*this)).apply<ExpOp>();
    break;
  case Reduction::Max: {
    // Recompute the maximum, since a rematerialized input may differ in its last bit.
    const Expr one = b.constant(1);
    const Expr hits =
        b.where(x.reduce(Reduction::Max), Comparison::LessEqual, x, one, b.constant(0));
    result = hits * (g / hits.reduce(Reduction::Sum).apply<MaxOp>(one));
    break;
  }
  }
  return success();
}

LogicalResult SumRowsOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b.make<BroadcastOp>(inF32(getInput()), gradients.ofResults[0]);
  return success();
}

Value PowOp::scalarize(OpBuilder &builder, ValueRange scalars) {
  constexpr int maxFactors = 8;
  auto known = getRhs().getDefiningOp<ConstantOp>();
  const double exponent = known && !known.getLate() ? known.getValue().convertToDouble() : 0;
  if (exponent < 1 || exponent > maxFactors || exponent != std::floor(exponent))
    return math::PowFOp::create(builder, getLoc(), scalars[0], scalars[1]);
  Value power = scalars[0];
  for (int factors = static_cast<int>(exponent); factors > 1; --factors)
    power = arith::MulFOp::create(builder, getLoc(), power, scalars[0]);
  return power;
}

Value BroadcastOp::scalarize(OpBuilder & /*builder*/, ValueRange scalars) { return scalars[0]; }

Value ConvertOp::scalarize(OpBuilder &builder, ValueRange scalars) {
  if (scalars[0].getType().isF32() == isFloat(*this))
    return scalars[0];
  if (isFloat(*this))
    return arith::SIToFPOp::create(builder, getLoc(), builder.getF32Type(), scalars[0]);
  return arith::FPToSIOp::create(builder, getLoc(), builder.getI32Type(), scalars[0]);
}

LogicalResult WhereOp::verify() {
  if (isFloat(getLhs()) != isFloat(getRhs()))
    return emitOpError() << "compares a float with an integer; use gpt.convert on one";
  return success();
}

Value WhereOp::scalarize(OpBuilder &builder, ValueRange scalars) {
  using Float = arith::CmpFPredicate;
  using Integer = arith::CmpIPredicate;
  static constexpr std::pair<Float, Integer> predicates[] = {
      {Float::OLT, Integer::slt}, {Float::OLE, Integer::sle}, {Float::OEQ, Integer::eq}};
  const auto [ofFloats, ofIntegers] = predicates[static_cast<int>(getComparison())];
  Value condition;
  if (scalars[0].getType().isF32())
    condition = arith::CmpFOp::create(builder, getLoc(), ofFloats, scalars[0], scalars[1]);
  else
    condition = arith::CmpIOp::create(builder, getLoc(), ofIntegers, scalars[0], scalars[1]);
  return arith::SelectOp::create(builder, getLoc(), condition, scalars[2], scalars[3]);
}

LogicalResult IotaOp::verify() {
  if (getDimension() >= shapeOf(*this).size())
    return emitOpError() << "counts along dimension " << getDimension() << ", but has rank "
                         << shapeOf(*this).size();
  return success();
}

FailureOr<DimensionRule> IotaOp::getDimensionRule() { return DimensionRule::broadcasting(*this); }

FailureOr<DimensionRule> SumRowsOp::getDimensionRule() {
  const bool scalar = shapeOf(*this).empty() && columnsOf(shapeOf(getInput())) == 1;
  return DimensionRule::parse(*this, scalar ? "*c->" : "*c->c", "");
}

} // namespace gptc::gpt
