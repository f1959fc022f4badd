#include "Divergence.h"

using namespace mlir;

namespace gptc {

Divergence::Divergence(gpt::Expr student, gpt::Expr teacher, gpt::Expr targets, double temperature,
                       int64_t classes, const VocabularyShard *share)
    : targets(targets.reshape(gpt::withColumns(student, 1).getShape())), temperature(temperature) {
  gpt::ExprBuilder &b = student.getBuilder();
  if (share)
    real = share->real;
  else if (classes < gpt::shapeOf(student).back())
    real = b.constant(static_cast<double>(classes));
  const auto [ofStudent, ofTeacher, gap] =
      gpt::SoftenedRows::of(student, teacher, temperature, real).statistics();
  parts = {{ofStudent}, {ofTeacher}, {gap}};
  if (share)
    parts = share->gather(b, {ofStudent, ofTeacher, gap});
}

gpt::SoftenedRows::Statistics Divergence::ofWholeRows() const {
  gpt::ExprBuilder &b = targets.getBuilder();
  if (parts[0].size() == 1)
    return {b(parts[0][0]), b(parts[1][0]), b(parts[2][0])};
  const gpt::Expr ofTeacher = joinLogSumExps(b, parts[1]);
  gpt::Expr gap = b.constant(0);
  for (auto [logSumExp, own] : llvm::zip_equal(parts[1], parts[2]))
    gap = gap + (b(logSumExp) - ofTeacher).apply<gpt::ExpOp>() * b(own);
  return {joinLogSumExps(b, parts[0]), ofTeacher, gap};
}

gpt::Expr Divergence::sum() const {
  return gpt::ifCounted(targets, ofWholeRows().divergence()).total();
}

gpt::Expr Divergence::gradient(gpt::Expr student, gpt::Expr teacher, Value seed) const {
  const auto rows = gpt::SoftenedRows::of(student, teacher, temperature, real);
  const gpt::SoftenedRows::Statistics whole = ofWholeRows();
  const gpt::Expr own = (rows.student - whole.ofStudent).apply<gpt::ExpOp>();
  const gpt::Expr taught = (rows.teacher - whole.ofTeacher).apply<gpt::ExpOp>();
  return (own - taught) * (gpt::ifCounted(targets, targets.getBuilder()(seed)) * (1 / temperature));
}

} // namespace gptc
