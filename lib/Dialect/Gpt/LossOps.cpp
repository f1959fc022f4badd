// Cross-entropy, alone and fused with the projection, and metrics.
#include "gptc/Dialect/Gpt/Softmax.h"
#include "mlir/IR/IRMapping.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <limits>

using namespace mlir;

namespace gptc::gpt {

namespace {

/// The values that the loss and its gradient share. If both ops are in one kernel, these values are
/// computed once.
template <typename Op>
SoftmaxRows readRows(ExprBuilder &b, Op op) {
  const ArrayRef<int64_t> shape = shapeOf(op.getLogits());
  const auto classes = static_cast<int64_t>(op.getClasses().value_or(shape.back()));
  const Expr target = b(op.getTargets()).reshape(withColumns(op.getLogits(), 1).getShape());
  const Expr columns = b.iota(shape, std::ssize(shape) - 1);
  Expr x = b(op.getLogits()).widen();
  Value real;
  if (classes < shape.back()) {
    real = columns.constant(static_cast<double>(classes));
    x = b.where(columns, Comparison::Less, real, x,
                x.constant(-std::numeric_limits<double>::infinity()));
  }
  return {x, columns, target, real, op.getLabelSmoothing().convertToDouble(), classes};
}

/// The loss needs a seed even if only the z-loss is trained on.
Value seedOfLoss(ExprBuilder &b, const Gradients &gradients) {
  return gradients.ofResults[0] ? gradients.ofResults[0] : b.constant(0);
}

Value seedOfSquares(const Gradients &gradients) {
  return gradients.ofResults.size() > 1 ? gradients.ofResults[1] : nullptr;
}

std::string unchecked(size_t tensors) {
  return llvm::join(SmallVector<StringRef>(tensors, ",_"), "");
}

template <typename Op>
LogicalResult verifyTransform(Op op) {
  const int64_t vocabulary = shapeOf(op.getWeight()).front();
  for (const Value extra : op.getExtras())
    if (typeOf(extra).getRank() > 1 ||
        !llvm::is_contained({int64_t{1}, vocabulary}, columnsOf(shapeOf(extra))))
      return op.emitOpError() << "has an extra of type " << extra.getType()
                              << ", expected a scalar or a row of " << vocabulary;
  Region &region = op.getTransform();
  if (region.empty() && op.getExtras().empty())
    return success();
  auto yield =
      region.empty() || region.front().empty() ? nullptr : dyn_cast<YieldOp>(region.front().back());
  if (!yield || yield.getNumOperands() != 1 ||
      region.getNumArguments() != op.getExtras().size() + 1)
    return op.emitOpError() << "needs a transform from a logit and each extra to one value";
  for (Operation &inner : region.front().without_terminator())
    if (!inner.hasTrait<Pointwise>() && !isa<ConstantOp>(inner))
      return inner.emitOpError() << "is not pointwise, so it cannot transform the logits";
  return success();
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
  const SoftmaxRows rows = readRows(b, *this);
  const Expr logSumExp = rows.logits.reduce(Reduction::LogSumExp);
  return sumLosses(logSumExp, rows.expectedLogit(), rows.target, !!getSquares());
}

LogicalResult CrossEntropyOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b.make<CrossEntropyGradOp>(
      getLogits().getType(), getLogits(), getTargets(), seedOfLoss(b, gradients),
      seedOfSquares(gradients), getClassesAttr(), getLabelSmoothingAttr());
  return success();
}

SmallVector<Value> CrossEntropyGradOp::decompose(ExprBuilder &b) {
  const SoftmaxRows rows = readRows(b, *this);
  return {rows.gradient(rows.logits.reduce(Reduction::LogSumExp), rows.target, getSeed(),
                        getSquaresSeed())};
}

FailureOr<DimensionRule> LinearCrossEntropyOp::getDimensionRule() {
  return DimensionRule::parse(*this, "*k,vk,*" + unchecked(getExtras().size()) + "->,", "k");
}

LogicalResult LinearCrossEntropyOp::verifyRegions() { return verifyTransform(*this); }

LogicalResult LinearCrossEntropyOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  SmallVector<Value> rest(getExtras());
  if (const Value seed = seedOfSquares(gradients))
    rest.push_back(seed);
  const auto types =
      llvm::map_to_vector(getExtras(), [](Value each) -> Type { return inF32(each); });
  auto grad = b.create<LinearCrossEntropyGradOp>(
      getInput().getType(), inF32(getWeight()), types, getInput(), getWeight(), getTargets(),
      seedOfLoss(b, gradients), rest, getClassesAttr(), getLabelSmoothingAttr(), getSplitAttr());
  IRMapping copies;
  getTransform().cloneInto(&grad.getTransform(), copies);
  gradients.ofOperands = {grad.getInputGradient(), grad.getWeightGradient(), nullptr};
  llvm::append_range(gradients.ofOperands, grad.getExtraGradients());
  return success();
}

FailureOr<DimensionRule> LinearCrossEntropyGradOp::getDimensionRule() {
  return DimensionRule::parse(*this,
                              "*k,vk,*," + unchecked(getRest().size()) + "->*k,vk" +
                                  unchecked(getExtraGradients().size()),
                              "k");
}

LogicalResult LinearCrossEntropyGradOp::verifyRegions() {
  if (getRest().size() - getExtraGradients().size() > 1)
    return emitOpError() << "needs a result for each extra";
  return verifyTransform(*this);
}

LogicalResult MetricOp::verify() {
  const StringRef name = getName();
  if (name.empty() || name.size() > MetricInfo::longestName ||
      !llvm::all_of(name, [](char each) { return llvm::isAlnum(each) || each == '_'; }))
    return emitOpError() << "needs a name of up to " << MetricInfo::longestName
                         << " letters, digits and underscores";
  if (llvm::is_contained(standardFields, name))
    return emitOpError() << "cannot be named \"" << name << "\", which gptc reports itself";
  const RankedTensorType type = typeOf(getValue());
  if (type.getRank() > 1 || !type.hasStaticShape() ||
      type.getNumElements() > MetricInfo::maxElements)
    return emitOpError() << "takes a scalar or a row of up to " << MetricInfo::maxElements
                         << ", not " << type << "; gpt.sum_rows adds the tokens up";
  if (!std::isfinite(getWeight().convertToDouble()) ||
      (!getWeight().isZero() && type.getRank() > 0))
    return emitOpError() << "can have a weight only on a scalar, and only a finite one";
  return success();
}

Value CrossEntropyOp::setTraining(Value key, int64_t & /*site*/) {
  if (!key)
    removeLabelSmoothingAttr();
  return nullptr;
}

} // namespace gptc::gpt
