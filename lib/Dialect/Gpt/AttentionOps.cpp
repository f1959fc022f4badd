// Attention and rotary positions.
#include "gptc/Dialect/Gpt/Expr.h"

#include "support/contract/AttentionMask.h"

#include <cmath>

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

/// The rule for an attention op's optional operands, each after a comma.
template <typename Op>
static std::string ruleOfOptions(Op op) {
  return std::string(op.getRandomKey() ? ",_" : "") + (op.getDocumentStarts() ? ",_" : "") +
         (op.getSinks() ? ",(kg)" : "");
}

FailureOr<DimensionRule> AttentionOp::getDimensionRule() {
  FailureOr<DimensionRule> rule = DimensionRule::parse(
      *this, "bt(kg)h,btkh,btkv" + ruleOfOptions(*this) + "->bt(kg)v,b(kg)t", "thv");
  if (failed(rule))
    return rule;
  // The two head sizes are no nested loops, so a point is one query of one head. For each key,
  // Q · Kᵀ goes along the first size and P · V along the second.
  const int64_t sequence = shapeOf(getKey())[1];
  const int64_t keySize = shapeOf(getKey())[3], valueSize = shapeOf(getValue())[3];
  rule->sparsity = keySize * valueSize;
  rule->activationProducts = sequence * (keySize + valueSize);
  rule->unmaskedShare = AttentionMask::visibleShare(sequence, getEffectiveWindow());
  return rule;
}

FailureOr<DimensionRule> AttentionGradOp::getDimensionRule() {
  return DimensionRule::parse(*this,
                              "bt(kg)h,btkh,btkv,bt(kg)v,b(kg)t,bt(kg)v" + ruleOfOptions(*this) +
                                  "->bt(kg)h,btkh,btkv,bt(kg)",
                              "thv");
}

LogicalResult AttentionOp::verify() {
  if (getDocumentStarts() && shapeOf(getDocumentStarts()) != shapeOf(getQuery()).take_front(2))
    return emitOpError() << "needs a document start for each query, but has "
                         << getDocumentStarts().getType();
  if (shapeOf(getValue()).back() > shapeOf(getKey()).back())
    return emitOpError() << "has values of size " << shapeOf(getValue()).back()
                         << ", expected at most the keys' " << shapeOf(getKey()).back();
  if (getSinks() && typeOf(getSinks()).getElementType() != typeOf(getQuery()).getElementType())
    return emitOpError() << "has sinks of " << typeOf(getSinks()).getElementType()
                         << ", expected the query's " << typeOf(getQuery()).getElementType();
  if (getSoftcap() && !std::isnormal(static_cast<float>(getSoftcap()->convertToDouble())))
    return emitOpError() << "has a softcap outside the range of f32";
  return success();
}

LogicalResult AttentionGradOp::verify() {
  if (!getSinks() != !getSinkGradients())
    return emitOpError() << "needs a fourth result exactly if it has sinks";
  return success();
}

LogicalResult AttentionOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (gradients.ofResults[1])
    return emitOpError() << "has no gradient for its statistics";
  const Value sinks = gradients.wanted.back() ? getSinks() : Value();
  const Type sinkTerms =
      sinks ? typeOf(getStatistics()).clone(shapeOf(getQuery()).drop_back()) : Type();
  auto grad = b.create<AttentionGradOp>(
      getQuery().getType(), getKey().getType(), getValue().getType(), sinkTerms, getQuery(),
      getKey(), getValue(), getResult(), getStatistics(), gradients.ofResults[0], getRandomKey(),
      getDocumentStarts(), sinks, getScaleAttr(), getDropoutAttr(), getSiteAttr(), getSplitAttr(),
      getWindowAttr(), getSoftcapAttr());
  llvm::copy(grad.getResults().take_front(3), gradients.ofOperands.begin());
  if (sinks)
    gradients.ofOperands.back() = b(grad.getSinkGradients()).sumRows();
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

RankedTensorType CachedAttentionOp::getCacheType() {
  const RankedTensorType key = typeOf(getKey());
  return key.clone(
      {getCapacityAttr().getInt(), key.getDimSize(2), key.getDimSize(3) + shapeOf(getValue())[3]});
}

FailureOr<DimensionRule> CachedAttentionOp::getDimensionRule() {
  return DimensionRule::parse(*this, "1t(kg)h,1tkh,1tkv,1,(kg)->1t(kg)v", "thv");
}

// Dropout can index its random values only if a rank has one contiguous range of heads.
bool AttentionOp::acceptsSplit(int64_t /*dimension*/, bool contiguous) { return contiguous; }
bool AttentionGradOp::acceptsSplit(int64_t /*dimension*/, bool contiguous) { return contiguous; }
void AttentionOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) { setSplit(true); }
void AttentionGradOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) { setSplit(true); }

} // namespace gptc::gpt
