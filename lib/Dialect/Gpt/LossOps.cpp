// Cross-entropy, alone and fused with the projection, and metrics.
#include "gptc/Dialect/Gpt/Softmax.h"
#include "mlir/IR/IRMapping.h"
#include "support/base/Format.h"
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

Value secondSeedOf(const Gradients &gradients) {
  return gradients.ofResults.size() > 1 ? gradients.ofResults[1] : nullptr;
}

std::string unchecked(size_t tensors) {
  return llvm::join(SmallVector<StringRef>(tensors, ",_"), "");
}

/// The pattern of a loss, or of its seed: one for each target, or a scalar.
const char *patternOf(Value loss) { return shapeOf(loss).empty() ? "" : "*"; }

/// `seed` is the pattern of the operand before `rest`, with its comma, if there is one.
template <typename Op>
FailureOr<DimensionRule> parseFusedRule(Op op, const std::string &seed,
                                        const std::string &results) {
  const bool teaches = !!op.getTemperatureAttr();
  if (teaches && op.getRest().size() < 2)
    return op.emitOpError("has a temperature, but no teacher");
  FailureOr<DimensionRule> rule = DimensionRule::parse(
      op,
      "*k,vk,*" + seed + unchecked(op.getExtras().size()) + (teaches ? ",*j,_" : "") +
          unchecked(op.getRest().size()) + "->" + results,
      "kj");
  if (succeeded(rule) && teaches) // The teacher's width multiplies none of the student's work.
    rule->factors.back().size = 1;
  return rule;
}

LogicalResult verifyTransform(Operation *op, Region &region, size_t extras) {
  if (region.empty() && extras == 0)
    return success();
  auto yield =
      region.empty() || region.front().empty() ? nullptr : dyn_cast<YieldOp>(region.front().back());
  if (!yield || yield.getNumOperands() != 1 || region.getNumArguments() != extras + 1)
    return op->emitOpError() << "needs a transform from a logit and each extra to one value";
  for (Operation &inner : region.front().without_terminator())
    if (!inner.hasTrait<Pointwise>() && !isa<ConstantOp>(inner))
      return inner.emitOpError() << "is not pointwise, so it cannot transform the logits";
  return success();
}

template <typename Op>
LogicalResult verifyTransforms(Op op) {
  const int64_t vocabulary = shapeOf(op.getWeight()).front();
  for (const Value extra : op.getExtras())
    if (typeOf(extra).getRank() > 1 ||
        !llvm::is_contained({int64_t{1}, vocabulary}, columnsOf(shapeOf(extra))))
      return op.emitOpError() << "has an extra of type " << extra.getType()
                              << ", expected a scalar or a row of " << vocabulary;
  return success(succeeded(verifyTransform(op, op.getTransform(), op.getExtras().size())) &&
                 succeeded(verifyTransform(op, op.getTeacherTransform(), 0)));
}

} // namespace

FailureOr<DimensionRule> CrossEntropyOp::getDimensionRule() {
  return DimensionRule::parse(*this, strFormat("*v,*->{},", patternOf(getLoss())), "");
}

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
  return lossesOf(logSumExp, rows.expectedLogit(), rows.target, getResultTypes());
}

LogicalResult CrossEntropyOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b.make<CrossEntropyGradOp>(
      getLogits().getType(), getLogits(), getTargets(), seedOfLoss(b, gradients),
      secondSeedOf(gradients), getClassesAttr(), getLabelSmoothingAttr());
  return success();
}

LogicalResult KlDivergenceOp::verify() {
  const int64_t own = shapeOf(getLogits()).back(), other = shapeOf(getTeacher()).back();
  if (getClasses() ? static_cast<int64_t>(*getClasses()) > std::min(own, other) : own != other)
    return emitOpError() << "has " << own << " logits for each token, and its teacher " << other;
  return success();
}

SmallVector<Value> KlDivergenceOp::decompose(ExprBuilder &b) {
  const auto withoutPadding = [&](Value logits) {
    const int64_t columns = shapeOf(logits).back();
    const auto real = static_cast<int64_t>(getClasses().value_or(columns));
    return real == columns
               ? b(logits)
               : b(logits).split(typeOf(logits).getRank() - 1, {real, columns - real}).front();
  };
  const Expr student = withoutPadding(getLogits()), teacher = withoutPadding(getTeacher());
  const Expr targets = b(getTargets()).reshape(withColumns(student, 1).getShape());
  const auto rows = SoftenedRows::of(student, teacher.apply<DetachOp>(),
                                     getTemperature().convertToDouble(), nullptr);
  return {ifCounted(targets, rows.statistics().divergence()).total()};
}

FailureOr<DimensionRule> CrossEntropyGradOp::getDimensionRule() {
  return DimensionRule::parse(*this, strFormat("*v,*,{},->*v", patternOf(getSeed())), "");
}

SmallVector<Value> CrossEntropyGradOp::decompose(ExprBuilder &b) {
  const SoftmaxRows rows = readRows(b, *this);
  return {rows.gradient(rows.logits.reduce(Reduction::LogSumExp), rows.target, getSeed(),
                        getSquaresSeed())};
}

FailureOr<DimensionRule> LinearCrossEntropyOp::getDimensionRule() {
  return parseFusedRule(*this, "", strFormat("{},", patternOf(getLoss())));
}

LogicalResult LinearCrossEntropyOp::verifyRegions() { return verifyTransforms(*this); }

LogicalResult LinearCrossEntropyOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  SmallVector<Value> rest(getRest());
  if (const Value seed = secondSeedOf(gradients))
    rest.push_back(seed);
  const auto types =
      llvm::map_to_vector(getExtras(), [](Value each) -> Type { return inF32(each); });
  auto grad = b.create<LinearCrossEntropyGradOp>(
      getInput().getType(), inF32(getWeight()), types, getInput(), getWeight(), getTargets(),
      seedOfLoss(b, gradients), rest, getClassesAttr(), getLabelSmoothingAttr(), getSplitAttr(),
      getTemperatureAttr());
  IRMapping copies;
  getTransform().cloneInto(&grad.getTransform(), copies);
  getTeacherTransform().cloneInto(&grad.getTeacherTransform(), copies);
  gradients.ofOperands = {grad.getInputGradient(), grad.getWeightGradient(), nullptr};
  llvm::append_range(gradients.ofOperands, grad.getExtraGradients());
  gradients.ofOperands.resize(getNumOperands());
  return success();
}

FailureOr<DimensionRule> LinearCrossEntropyGradOp::getDimensionRule() {
  return parseFusedRule(*this, strFormat(",{}", patternOf(getSeed())),
                        "*k,vk" + unchecked(getExtraGradients().size()));
}

LogicalResult LinearCrossEntropyGradOp::verifyRegions() {
  if (getRest().size() - getExtraGradients().size() - getTeacher().size() > 1)
    return emitOpError() << "needs a result for each extra";
  return verifyTransforms(*this);
}

LogicalResult MetricOp::verify() {
  const StringRef name = getName();
  if (!isPlainName(name))
    return emitOpError() << "needs a name of " << plainNameRule;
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
