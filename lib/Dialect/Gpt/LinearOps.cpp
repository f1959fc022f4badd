// Lookups and projections.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

SmallVector<Value> PositionsOp::decompose(ExprBuilder &b) { return {b.iota(shapeOf(*this), 1)}; }

LogicalResult EmbeddingOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b.make<EmbeddingGradOp>(
      inF32(getTable()), getIds(), gradients.ofResults[0], getRank(), getPaddingAttr());
  return success();
}

SmallVector<Value> LinearOp::decompose(ExprBuilder &b) {
  return {b.make<MatmulOp>(getType(), getInput(), getWeight(), getBias(), /*transpose_lhs=*/false,
                           /*transpose_rhs=*/true)};
}

LogicalResult LinearOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  // The bias comes first, to fuse with the kernel that made the gradient. The input comes last, to
  // be in cache for the kernel that reads it.
  const Expr gradient = b(gradients.ofResults[0]);
  if (getBias() && gradients.wanted[2])
    gradients.ofOperands[2] = gradient.sumRows();
  if (gradients.wanted[1])
    gradients.ofOperands[1] = b.make<MatmulOp>(inF32(getWeight()), gradient, getInput(), Value(),
                                               /*transpose_lhs=*/true);
  if (gradients.wanted[0])
    gradients.ofOperands[0] =
        b.make<MatmulOp>(getInput().getType(), gradient, getWeight(), Value());
  return success();
}

LogicalResult MatmulOp::verify() {
  const Type result = typeOf(*this).getElementType();
  if (!result.isF32() && result != typeOf(getLhs()).getElementType())
    return emitOpError() << "must give f32 or its operands' type, but gives " << result;
  if (getBias() && typeOf(getBias()).getElementType() != result)
    return emitOpError() << "needs a bias of its result's type, " << result;
  return success();
}

FailureOr<DimensionRule> MatmulOp::getDimensionRule() {
  // One side may have any number of row dimensions; the weight's are always a matrix.
  if (getTransposeLhs() && getTransposeRhs())
    return DimensionRule::parse(*this, "km,nk,n->mn", "");
  if (getTransposeLhs())
    return DimensionRule::parse(*this, "*m,*n,n->mn", "");
  return DimensionRule::parse(*this, getTransposeRhs() ? "*k,nk,n->*n" : "*k,kn,n->*n", "");
}

} // namespace gptc::gpt
