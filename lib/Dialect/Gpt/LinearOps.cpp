// Lookups and projections.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

SmallVector<Value> PositionsOp::decompose(ExprBuilder &b) {
  const Expr index = b.iota(shapeOf(*this), 1);
  if (!getDocumentStarts())
    return {index};
  // Only floats have arithmetic, and they hold any position exactly.
  const Type f32 = b.ops.getF32Type();
  const Expr wide = index.convert(f32);
  return {wide - b(getDocumentStarts()).convert(f32)};
}

FailureOr<DimensionRule> EmbeddingOp::getDimensionRule() {
  const bool column = shapeOf(getIds()).size() == shapeOf(*this).size();
  return DimensionRule::parse(*this, column ? "vd,*1,_->*d" : "vd,*,_->*d", "v");
}

LogicalResult EmbeddingOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Value ids = b(getIds()).reshape(shapeOf(*this).drop_back());
  gradients.ofOperands[0] = b.make<EmbeddingGradOp>(inF32(getTable()), ids, gradients.ofResults[0],
                                                    getRank(), getPaddingAttr());
  return success();
}

SmallVector<Value> LinearOp::decompose(ExprBuilder &b) {
  return {b.make<MatmulOp>(getType(), getInput(), getWeight(), getBias(), /*transpose_lhs=*/false,
                           /*transpose_rhs=*/true)};
}

/// The input gradient is emitted last, so that it is still in cache for the kernel that reads it.
static void differentiateProduct(ExprBuilder &b, Gradients &gradients, Value gradient, Value input,
                                 Value weight) {
  if (gradients.wanted[1])
    gradients.ofOperands[1] =
        b.make<MatmulOp>(inF32(weight), gradient, input, Value(), /*transpose_lhs=*/true);
  if (gradients.wanted[0])
    gradients.ofOperands[0] = b.make<MatmulOp>(input.getType(), gradient, weight, Value());
}

LogicalResult LinearOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  // The bias gradient comes first, to fuse with the kernel that produced `gradient`.
  const Expr gradient = b(gradients.ofResults[0]);
  if (getBias() && gradients.wanted[2])
    gradients.ofOperands[2] = gradient.sumRows();
  differentiateProduct(b, gradients, gradient, getInput(), getWeight());
  return success();
}

SmallVector<Value> RouterOp::decompose(ExprBuilder &b) {
  // A GEMM adds only a bias of its result's type, so the kernel that reads the scores adds it.
  const Expr product = b.make<MatmulOp>(getType(), getInput(), getWeight(), Value(),
                                        /*transpose_lhs=*/false, /*transpose_rhs=*/true);
  return {getBias() ? product + b(getBias()) : product};
}

LogicalResult RouterOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  if (getBias() && gradients.wanted[2])
    gradients.ofOperands[2] = b(gradients.ofResults[0]).sumRows();
  const Value gradient = b(gradients.ofResults[0]).convert(typeOf(getInput()).getElementType());
  differentiateProduct(b, gradients, gradient, getInput(), getWeight());
  return success();
}

LogicalResult MatmulOp::verify() {
  if (getTransposeLhs() && getTransposeRhs())
    return emitOpError() << "may transpose only one of its operands";
  const Type result = typeOf(*this).getElementType();
  if (!result.isF32() && result != typeOf(getLhs()).getElementType())
    return emitOpError() << "must give f32 or its operands' type, but gives " << result;
  if (getBias() && typeOf(getBias()).getElementType() != result)
    return emitOpError() << "needs a bias of its result's type, " << result;
  return success();
}

FailureOr<DimensionRule> MatmulOp::getDimensionRule() {
  // Activations may have any number of row dimensions. A weight is always a matrix.
  if (getTransposeLhs())
    return DimensionRule::parse(*this, "*m,*n,n->mn", "");
  if (addsMatrix())
    return DimensionRule::parse(*this, getTransposeRhs() ? "*k,nk,*n->*n" : "*k,kn,*n->*n", "");
  return DimensionRule::parse(*this, getTransposeRhs() ? "*k,nk,n->*n" : "*k,kn,n->*n", "");
}

} // namespace gptc::gpt
