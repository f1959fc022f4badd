#include "gptc/Dialect/Gpt/Softmax.h"

using namespace mlir;

namespace gptc::gpt {

using enum Comparison;

Expr ifCounted(Expr targets, Expr value) {
  return value.getBuilder().where(targets, Less, targets.constant(0), value.constant(0), value);
}

/// `value` in the real columns, and 0 in the padding.
static Expr ifReal(const SoftmaxRows &rows, Expr value) {
  ExprBuilder &b = value.getBuilder();
  return rows.real ? b.where(rows.columns, Less, rows.real, value, b.constant(0)) : value;
}

Expr SoftmaxRows::expectedLogit() const {
  ExprBuilder &b = logits.getBuilder();
  Expr terms = b.where(columns, Equal, target, logits, b.constant(0));
  if (smoothing > 0)
    terms = terms * (1 - smoothing) +
            ifReal(*this, logits) * (smoothing / static_cast<double>(classes));
  return terms.reduce(Reduction::Sum);
}

Expr SoftmaxRows::gradient(Expr logSumExp, Expr targets, Value seed, Value squaresSeed) const {
  ExprBuilder &b = logits.getBuilder();
  const Expr probability = (logits - logSumExp).apply<ExpOp>();
  Expr error = b.where(columns, Equal, target, probability + (smoothing - 1), probability);
  if (smoothing > 0)
    error = ifReal(*this, error + -smoothing / static_cast<double>(classes));
  const Expr result = error * ifCounted(targets, b(seed));
  if (!squaresSeed)
    return result;
  return result + probability * ifCounted(targets, logSumExp * b(squaresSeed) * 2.0);
}

SmallVector<Value> sumLosses(Expr logSumExp, Expr expectedLogit, Expr targets, bool squares) {
  SmallVector<Value> sums{ifCounted(targets, logSumExp - expectedLogit).total()};
  if (squares)
    sums.push_back(ifCounted(targets, logSumExp * logSumExp).total());
  return sums;
}

} // namespace gptc::gpt
