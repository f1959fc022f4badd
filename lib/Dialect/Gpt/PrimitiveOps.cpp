// Elementwise arithmetic, indices and sums.
#include "gptc/Dialect/Gpt/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace gptc::gpt {

/// Sets the gradient of each wanted operand to `partial` of it, summed over where it was broadcast.
static LogicalResult differentiateBroadcasting(Operation *op, Gradients &gradients,
                                               function_ref<Expr(size_t)> partial) {
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    if (!gradients.wanted[index])
      continue;
    const Expr gradient = partial(index);
    const ArrayRef<int64_t> from = shapeOf(gradient);
    const ArrayRef<int64_t> to = shapeOf(operand);
    Value &result = gradients.ofOperands[index];
    if (to == from)
      result = gradient;
    else if (typeOf(operand).getNumElements() == 1)
      result = gradient.total().reshape(to);
    else if (rowsOf(to) == 1)
      result = gradient.sumRows().reshape(to);
    else if (columnsOf(to) == 1 && rowsOf(to) == rowsOf(from))
      result = gradient.reduce(Reduction::Sum).reshape(to);
    else
      return op->emitOpError() << "cannot sum a gradient of " << gradient.getType() << " down to "
                               << operand.getType() << "; only a row, a column or a scalar can be "
                               << "broadcast if it depends on a parameter";
  }
  return success();
}

LogicalResult AddOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return differentiateBroadcasting(*this, gradients,
                                   [&](size_t) { return b(gradients.ofResults[0]); });
}

LogicalResult SubOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Expr gradient = b(gradients.ofResults[0]);
  return differentiateBroadcasting(*this, gradients,
                                   [&](size_t index) { return index ? -gradient : gradient; });
}

LogicalResult MulOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  return differentiateBroadcasting(*this, gradients, [&](size_t index) {
    return b(gradients.ofResults[0]) * b(getOperand(1 - index));
  });
}

LogicalResult ConvertOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  // Autodiff gives each gradient its value's type.
  return differentiateBroadcasting(*this, gradients,
                                   [&](size_t) { return b(gradients.ofResults[0]); });
}

Value BroadcastOp::scalarize(OpBuilder & /*builder*/, ValueRange scalars) { return scalars[0]; }

Value ConvertOp::scalarize(OpBuilder &builder, ValueRange scalars) {
  if (scalars[0].getType().isF32())
    return scalars[0];
  return arith::SIToFPOp::create(builder, getLoc(), builder.getF32Type(), scalars[0]);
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
