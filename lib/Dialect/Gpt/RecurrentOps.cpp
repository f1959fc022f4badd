// The causal convolution and the gated delta rule.
#include "gptc/Dialect/Gpt/Expr.h"

#include "support/contract/RecurrentShapes.h"

using namespace mlir;

namespace gptc::gpt {

LogicalResult CausalConvOp::verify() {
  if (const int64_t taps = columnsOf(shapeOf(getWeight())); taps > CausalConvShape::mostTaps)
    return emitOpError() << "has " << taps << " taps, expected at most "
                         << CausalConvShape::mostTaps;
  return success();
}

LogicalResult CausalConvOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Value gradient = gradients.ofResults[0];
  if (gradients.wanted[1])
    gradients.ofOperands[1] = b.make<CausalConvWeightGradOp>(inF32(getWeight()), gradient,
                                                             getInput(), getDocumentStarts());
  if (gradients.wanted[0])
    gradients.ofOperands[0] =
        b.make<CausalConvGradOp>(getInput().getType(), gradient, getWeight(), getDocumentStarts());
  return success();
}

Value CausalConvOp::continueFromCache(ExprBuilder &b, ValueRange parts, Value position, Value count,
                                      StringRef cache) {
  return b.make<CachedCausalConvOp>(parts[0].getType(), parts[0], parts[1], position, count, cache);
}

FailureOr<DimensionRule> CachedCausalConvOp::getDimensionRule() {
  return DimensionRule::parse(*this, "1tc,ck,1,1->1tc", "tk");
}

RankedTensorType CachedCausalConvOp::getCacheType() {
  const ArrayRef<int64_t> weight = shapeOf(getWeight());
  return typeOf(getInput()).clone({weight[1], weight[0]});
}

static int64_t deltaChunksOf(Value value) {
  return ceilDiv(shapeOf(value)[1], GatedDeltaRuleShape::chunkRows);
}

void GatedDeltaRuleOp::build(OpBuilder &builder, OperationState &state, Value query, Value key,
                             Value value, Value logDecay, Value beta, Value documentStarts) {
  const ArrayRef<int64_t> values = shapeOf(value);
  const Type states = inF32(value).clone(
      {values[0], values[2], deltaChunksOf(value), columnsOf(shapeOf(key)), values[3]});
  build(builder, state, value.getType(), states, query, key, value, logDecay, beta, documentStarts);
}

FailureOr<DimensionRule> GatedDeltaRuleOp::getDimensionRule() {
  FailureOr<DimensionRule> rule =
      DimensionRule::parse(*this, "btkd,btkd,bt(kg)e,bt(kg),bt(kg),bt->bt(kg)e,b(kg)cde", "tcde");
  if (failed(rule))
    return failure();
  const int64_t chunks = shapeOf(getStates())[2];
  if (chunks != deltaChunksOf(getValue()))
    return emitOpError() << "has states for " << chunks << " chunks, expected "
                         << deltaChunksOf(getValue()) << ", one for every "
                         << GatedDeltaRuleShape::chunkRows << " tokens";
  rule->activationProducts = GatedDeltaRuleShape::stateProducts;
  rule->sparsity = chunks; // A token is in only one of them.
  return rule;
}

LogicalResult GatedDeltaRuleOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (gradients.ofResults[1])
    return emitOpError() << "has no gradient for its states";
  auto grad = b.create<GatedDeltaRuleGradOp>(
      getQuery().getType(), getKey().getType(), getValue().getType(), getLogDecay().getType(),
      getBeta().getType(), getQuery(), getKey(), getValue(), getLogDecay(), getBeta(), getStates(),
      gradients.ofResults[0], getDocumentStarts());
  llvm::copy(grad.getResults(), gradients.ofOperands.begin());
  return success();
}

Value GatedDeltaRuleOp::continueFromCache(ExprBuilder &b, ValueRange parts, Value position,
                                          Value count, StringRef cache) {
  return b.make<CachedGatedDeltaRuleOp>(parts[2].getType(), parts[0], parts[1], parts[2], parts[3],
                                        parts[4], position, count, cache);
}

bool GatedDeltaRuleOp::needsF32(OpOperand &operand) {
  return &operand == &getLogDecayMutable() || &operand == &getBetaMutable();
}

bool CachedGatedDeltaRuleOp::needsF32(OpOperand &operand) {
  return &operand == &getLogDecayMutable() || &operand == &getBetaMutable();
}

FailureOr<DimensionRule> CachedGatedDeltaRuleOp::getDimensionRule() {
  return DimensionRule::parse(*this, "1tkd,1tkd,1t(kg)e,1t(kg),1t(kg),1,1->1t(kg)e", "tde");
}

RankedTensorType CachedGatedDeltaRuleOp::getCacheType() {
  const ArrayRef<int64_t> values = shapeOf(getValue());
  return inF32(getValue()).clone({values[2], columnsOf(shapeOf(getKey())), values[3]});
}

} // namespace gptc::gpt
