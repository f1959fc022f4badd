// Cross-entropy, alone and fused with the projection.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {
namespace {

/// What the loss and its gradient share. When both are in one kernel, it is computed once.
struct Softmax {
  Expr targets, columns, logits, logSumExp;
};

Softmax buildSoftmax(ExprBuilder &b, Value logits, Value targets, std::optional<uint64_t> classes) {
  const ArrayRef<int64_t> shape = shapeOf(logits);
  const Expr perRow = b(targets).reshape(withColumns(logits, 1).getShape());
  const Expr columns = b.iota(shape, static_cast<int64_t>(shape.size()) - 1);
  Expr x = b(logits).widen();
  if (classes && static_cast<int64_t>(*classes) < shape.back())
    x = b.where(columns, Comparison::Less, columns.constant(static_cast<double>(*classes)), x,
                x.constant(-std::numeric_limits<double>::infinity()));
  return {perRow, columns, x, x.reduce(Reduction::LogSumExp)};
}

/// `value` in the rows whose target is counted, and 0 in the others.
Expr ifCounted(const Softmax &softmax, Expr value) {
  return value.getBuilder().where(softmax.targets, Comparison::Less, softmax.targets.constant(0),
                                  value.constant(0), value);
}

} // namespace

LogicalResult CrossEntropyOp::verify() {
  const ArrayRef<int64_t> shape = shapeOf(getLogits());
  if (getClasses() && static_cast<int64_t>(*getClasses()) > columnsOf(shape))
    return emitOpError() << "has " << *getClasses() << " classes, but only " << columnsOf(shape)
                         << " columns";
  return success();
}

SmallVector<Value> CrossEntropyOp::decompose(ExprBuilder &b) {
  const Softmax softmax = buildSoftmax(b, getLogits(), getTargets(), getClasses());
  const Expr chosen =
      b.where(softmax.columns, Comparison::Equal, softmax.targets, softmax.logits, b.constant(0))
          .reduce(Reduction::Sum);
  return {ifCounted(softmax, softmax.logSumExp - chosen).total()};
}

LogicalResult CrossEntropyOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b.make<CrossEntropyGradOp>(
      getLogits().getType(), getLogits(), getTargets(), gradients.ofResults[0], getClassesAttr());
  return success();
}

SmallVector<Value> CrossEntropyGradOp::decompose(ExprBuilder &b) {
  const Softmax softmax = buildSoftmax(b, getLogits(), getTargets(), getClasses());
  const Expr probability = (softmax.logits - softmax.logSumExp).apply<ExpOp>();
  const Expr error =
      b.where(softmax.columns, Comparison::Equal, softmax.targets, probability + -1.0, probability);
  return {error * ifCounted(softmax, b(getSeed()))};
}

LogicalResult LinearCrossEntropyOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  auto grad = b.create<LinearCrossEntropyGradOp>(
      getInput().getType(), inF32(getWeight()), getInput(), getWeight(), getTargets(),
      gradients.ofResults[0], getClassesAttr(), getSplitAttr());
  llvm::copy(grad.getResults(), gradients.ofOperands.begin());
  return success();
}

} // namespace gptc::gpt
