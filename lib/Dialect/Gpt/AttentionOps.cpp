// Attention.
#include "gptc/Dialect/Gpt/Expr.h"

#include "support/contract/AttentionMask.h"

#include <cmath>

using namespace mlir;

namespace gptc::gpt {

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
      getDocumentStarts(), sinks, getScaleAttr(), getDropoutAttr(), getSiteAttr(),
      getHeadPartsAttr(), getWindowAttr(), getSoftcapAttr());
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
void AttentionOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) {
  setHeadParts(meshOf(*this).tensor);
}
void AttentionGradOp::localize(ArrayRef<int64_t> /*whole*/, bool /*byTokens*/) {
  setHeadParts(meshOf(*this).tensor);
}

} // namespace gptc::gpt
