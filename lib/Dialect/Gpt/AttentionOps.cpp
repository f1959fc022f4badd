// Attention and rotary positions.
#include "gptc/Dialect/Gpt/Expr.h"

#include "support/contract/AttentionMask.h"

using namespace mlir;

namespace gptc::gpt {

FailureOr<DimensionRule> RotaryTableOp::getDimensionRule() {
  return DimensionRule::parse(*this, getPositions() ? "bt->bt1e,bt1e" : "->t1e,t1e", "bte");
}

LogicalResult RotaryTableOp::verify() {
  if (!getPositions() && !typeOf(getCos()).hasStaticShape())
    return emitOpError() << "has no positions, so its tables need a static shape";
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
  const Value given =
      getPositions() ? b(getPositions()).reshape(withColumns(getCos(), 1).getShape()) : Value();
  const Expr pair = b.iota(shape, std::ssize(shape) - 1);
  Expr frequency = b.constant(getFrequencies().front());
  for (size_t index = 1; index < getFrequencies().size(); ++index) {
    const Value number = pair.constant(static_cast<double>(index));
    frequency =
        b.where(pair, Comparison::Equal, number, b.constant(getFrequencies()[index]), frequency);
  }
  const Expr position =
      given ? b.make<ConvertOp>(getCos().getType(), given) : b.iota(shape, 0).convert(f32);
  const Expr angle = position * frequency;
  return {angle.apply<CosOp>(), angle.apply<SinOp>()};
}

FailureOr<DimensionRule> RotaryOp::getDimensionRule() {
  const bool perToken = typeOf(getCos()).getRank() == typeOf(getInput()).getRank();
  return DimensionRule::parse(*this,
                              perToken ? "*h(2e),*1e,*1e->*h(2e)" : "bth(2e),t1e,t1e->bth(2e)", "");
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
  return {b.concat({first, second}, getType().getRank() - 1)};
}

FailureOr<DimensionRule> AttentionOp::getDimensionRule() {
  FailureOr<DimensionRule> rule =
      DimensionRule::parse(*this, "bt(kg)h,btkh,btkh,_,_->bt(kg)h,b(kg)t", "th");
  // Two GEMMs, Q · Kᵀ and P · V, each with one multiply-add per element and key position.
  if (succeeded(rule)) {
    rule->activationProducts = 2 * shapeOf(getKey())[1];
    rule->unmaskedShare = AttentionMask::visibleShare;
  }
  return rule;
}

LogicalResult AttentionOp::verify() {
  if (getDocumentStarts() && shapeOf(getDocumentStarts()) != shapeOf(getQuery()).take_front(2))
    return emitOpError() << "needs a document start for each query, but has "
                         << getDocumentStarts().getType();
  return success();
}

LogicalResult AttentionOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (gradients.ofResults[1])
    return emitOpError() << "has no gradient for its statistics";
  auto grad = b.create<AttentionGradOp>(
      getQuery().getType(), getKey().getType(), getValue().getType(), getQuery(), getKey(),
      getValue(), getResult(), getStatistics(), gradients.ofResults[0], getRandomKey(),
      getDocumentStarts(), getScaleAttr(), getDropoutAttr(), getSiteAttr(), getSplitAttr());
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

FailureOr<DimensionRule> CachedAttentionOp::getDimensionRule() {
  return DimensionRule::parse(*this, "1t(kg)h,1tkh,1tkh,1->1t(kg)h", "th");
}

// Dropout can index its random values only if a rank has one contiguous range of heads.
bool AttentionOp::acceptsSplit(int64_t /*dimension*/, bool contiguous) { return contiguous; }
bool AttentionGradOp::acceptsSplit(int64_t /*dimension*/, bool contiguous) { return contiguous; }
void AttentionOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) { setSplit(true); }
void AttentionGradOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) { setSplit(true); }

} // namespace gptc::gpt
