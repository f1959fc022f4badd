// Attention and rotary positions.
#include "gptc/Dialect/Gpt/Expr.h"

#include "support/contract/AttentionMask.h"

using namespace mlir;

namespace gptc::gpt {

LogicalResult RotaryTableOp::verify() {
  const int64_t pairs = columnsOf(shapeOf(getCos()));
  if (std::ssize(getFrequencies()) != pairs || pairs == 0)
    return emitOpError() << "has " << getFrequencies().size() << " frequencies, expected " << pairs
                         << " and at least one";
  return success();
}

SmallVector<Value> RotaryTableOp::decompose(ExprBuilder &b) {
  // Kernels have no constant arrays, so select the frequency by pair index. The chain of selects
  // costs less than the sine.
  const ArrayRef<int64_t> shape = shapeOf(getCos());
  const Type f32 = b.ops.getF32Type();
  const Expr pair = b.iota(shape, 2);
  Expr frequency = b.constant(getFrequencies().front());
  for (size_t index = 1; index < getFrequencies().size(); ++index) {
    const Value number = pair.constant(static_cast<double>(index));
    frequency =
        b.where(pair, Comparison::Equal, number, b.constant(getFrequencies()[index]), frequency);
  }
  const Expr angle = b.iota(shape, 0).convert(f32) * frequency;
  return {angle.apply<CosOp>(), angle.apply<SinOp>()};
}

SmallVector<Value> RotaryOp::decompose(ExprBuilder &b) {
  const Expr cos = b(getCos());
  const Expr sin = b(getSin());
  const SmallVector<Expr> halves = b(getInput()).splitColumns(2);
  const Type element = typeOf(*this).getElementType();
  const Expr front = halves[0].widen();
  const Expr back = halves[1].widen();
  const Value first = (front * cos - back * sin).convert(element);
  const Value second = (back * cos + front * sin).convert(element);
  return {b.concat({first, second}, 3)};
}

FailureOr<DimensionRule> AttentionOp::getDimensionRule() {
  FailureOr<DimensionRule> rule =
      DimensionRule::parse(*this, "bt(kg)h,btkh,btkh,_->bt(kg)h,b(kg)t", "th");
  // Two GEMMs, Q · Kᵀ and P · V, each with one multiply-add per element and key position.
  if (succeeded(rule)) {
    rule->activationProducts = 2 * shapeOf(getKey())[1];
    rule->unmaskedShare = AttentionMask::visibleShare;
  }
  return rule;
}

LogicalResult AttentionOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (gradients.ofResults[1])
    return emitOpError() << "has no gradient for its statistics";
  auto grad = b.create<AttentionGradOp>(
      getQuery().getType(), getKey().getType(), getValue().getType(), getQuery(), getKey(),
      getValue(), getResult(), getStatistics(), gradients.ofResults[0], getRandomKey(),
      getScaleAttr(), getDropoutAttr(), getSiteAttr(), getSplitAttr());
  llvm::copy(grad.getResults(), gradients.ofOperands.begin());
  return success();
}

Value AttentionOp::setTraining(Value key, int64_t &site) {
  if (key && !getDropout().isZero()) {
    getRandomKeyMutable().assign(key);
    setSite(site++);
  } else {
    removeDropoutAttr();
  }
  return nullptr;
}

// Dropout can index its random values only if a rank has one contiguous range of heads.
bool AttentionOp::acceptsSplit(int64_t /*dimension*/, bool contiguous) { return contiguous; }
bool AttentionGradOp::acceptsSplit(int64_t /*dimension*/, bool contiguous) { return contiguous; }
void AttentionOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) { setSplit(true); }
void AttentionGradOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) { setSplit(true); }

} // namespace gptc::gpt
