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
  const Expr weight = shapeOf(seed).empty() ? b(seed) : b(seed).reshape(shapeOf(targets));
  const Expr result = error * ifCounted(targets, weight);
  if (!squaresSeed)
    return result;
  return result + probability * ifCounted(targets, logSumExp * b(squaresSeed) * 2.0);
}

SmallVector<Value> lossesOf(Expr logSumExp, Expr expectedLogit, Expr targets, TypeRange types) {
  const Expr rows = ifCounted(targets, logSumExp - expectedLogit);
  const ArrayRef<int64_t> shape = cast<ShapedType>(types.front()).getShape();
  SmallVector<Value> losses{shape.empty() ? rows.total() : rows.reshape(shape)};
  if (types.size() > 1)
    losses.push_back(ifCounted(targets, logSumExp * logSumExp).total());
  return losses;
}

SoftenedRows SoftenedRows::of(Expr student, Expr teacher, double temperature, Value real) {
  ExprBuilder &b = student.getBuilder();
  const auto soften = [&](Expr logits) {
    const Expr x = temperature == 1 ? logits.widen() : logits * (1 / temperature);
    return real ? b.where(b.columnsLike(x), Less, real, x, b.constant(paddingLogit)) : x;
  };
  return {soften(student), soften(teacher)};
}

SoftenedRows::Statistics SoftenedRows::statistics() const {
  const Expr ofStudent = student.reduce(Reduction::LogSumExp);
  const Expr ofTeacher = teacher.reduce(Reduction::LogSumExp);
  const Expr probability = (teacher - ofTeacher).apply<ExpOp>();
  return {ofStudent, ofTeacher, (probability * (teacher - student)).reduce(Reduction::Sum)};
}

} // namespace gptc::gpt
