#include "UnnormalizedSoftmax.h"

#include "gptc/Dialect/Gpt/Softmax.h"

#include <limits>

using namespace mlir;

namespace gptc {

using enum gpt::Comparison;

/// With logits up to this far above the target's, E stays under 2^58 and v·x above bf16's smallest
/// normal number. In a row with a larger one, the shift is the largest logit.
static constexpr double widestGap = 40;

gpt::Expr UnnormalizedSoftmax::rowsOfTargets(gpt::Expr targets, int64_t classes) {
  gpt::ExprBuilder &b = targets.getBuilder();
  const gpt::Expr row = gpt::ifCounted(targets, targets.convert(b.ops.getF32Type()));
  return b.where(targets, Less, targets.constant(static_cast<double>(classes)), row, b.constant(0))
      .convert(b.ops.getI32Type());
}

UnnormalizedSoftmax::UnnormalizedSoftmax(gpt::Expr x, Value weight, gpt::Expr targets,
                                         gpt::Expr rows, int64_t classes)
    : b(x.getBuilder()), x(x), weight(weight),
      targets(targets.reshape(gpt::withColumns(x, 1).getShape())), rows(rows) {
  const gpt::Expr target = b(this->targets);
  const gpt::Expr classCount = target.constant(static_cast<double>(classes));
  // The logit of a target that is not counted is so large that its row of E is 0. A target that is
  // no class has no logit.
  const gpt::Expr product = (x * lookUpTargets()).reduce(gpt::Reduction::Sum);
  const gpt::Expr t = b.where(target, Less, target.constant(0), b.constant(1e30),
                              b.where(target, Less, classCount, product,
                                      b.constant(std::numeric_limits<double>::quiet_NaN())));

  const int64_t columns = gpt::shapeOf(weight).front();
  const gpt::Expr logits = b.make<gpt::LinearOp>(gpt::withColumns(x, columns), x, weight, Value());
  const gpt::Expr column = b.iota(gpt::shapeOf(logits), 1);
  const gpt::Expr none = b.constant(-std::numeric_limits<double>::infinity());
  gpt::Expr others = b.where(column, Equal, target, none, logits.widen());
  if (classes < columns)
    others = b.where(column, Less, classCount, others, none);
  const gpt::Expr largest = others.reduce(gpt::Reduction::Max);
  const gpt::Expr shift = b.make<gpt::ExpectOp>(
      t.getType(), b.where(b.constant(widestGap), Less, largest - t, largest, t), t);
  const gpt::Expr unrounded = (others - shift).apply<gpt::ExpOp>();
  exponentials = unrounded.convert(gpt::typeOf(x).getElementType());
  ofOthers = unrounded.reduce(gpt::Reduction::Sum);
  targetLogit = t;
  ofTarget = (t - shift).apply<gpt::ExpOp>();
  logSumExp = (b(ofTarget) + b(ofOthers)).apply<gpt::LogOp>() + shift;
}

gpt::Expr UnnormalizedSoftmax::lookUpTargets() const {
  return b.make<gpt::EmbeddingOp>(x.getType(), weight, rows, Value(), nullptr);
}

SmallVector<Value> UnnormalizedSoftmax::losses(TypeRange types) const {
  return gpt::lossesOf(b(logSumExp), b(targetLogit), b(targets), types);
}

gpt::Expr UnnormalizedSoftmax::differentiate(Value seed, Value squaresSeed,
                                             function_ref<void(gpt::Expr)> addToWeights) const {
  const gpt::Expr total = b(ofTarget) + b(ofOthers);
  gpt::Expr v = gpt::ifCounted(b(targets), b(seed)) / total;
  gpt::Expr w = -(v * b(ofOthers));
  if (squaresSeed) {
    const gpt::Expr more = gpt::ifCounted(b(targets), b(logSumExp) * b(squaresSeed) * 2.0) / total;
    v = v + more;
    w = w + more * b(ofTarget);
  }

  const Type element = gpt::typeOf(x).getElementType();
  const gpt::Expr mixed = b.make<gpt::MatmulOp>(x.getType(), exponentials, weight, Value());
  const gpt::Expr gradient = (v * mixed + w * lookUpTargets()).convert(element);
  const gpt::Expr forOthers = (v * b(x)).convert(element), forTarget = (w * b(x)).convert(element);
  addToWeights(b.make<gpt::MatmulOp>(gpt::inF32(weight), exponentials, forOthers, Value(),
                                     /*transpose_lhs=*/true));
  addToWeights(b.make<gpt::EmbeddingGradOp>(gpt::inF32(weight), rows, forTarget, Value(), nullptr));
  return gradient;
}

} // namespace gptc
