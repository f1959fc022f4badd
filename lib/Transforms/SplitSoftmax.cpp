#include "SplitSoftmax.h"

#include "Rewrites.h"

using namespace mlir;

namespace gptc {

using enum gpt::Comparison;

VocabularyShare::VocabularyShare(gpt::ExprBuilder &b, int64_t columns,
                                 std::optional<uint64_t> classes)
    : ranks(gpt::meshOf(b.ops.getBlock()->getParentOp()).tensor) {
  const gpt::Expr rank = readTensorRank(b);
  first = rank.convert(b.ops.getF32Type()) * static_cast<double>(columns);
  if (classes && static_cast<int64_t>(*classes) < columns * ranks)
    real = static_cast<double>(*classes) - b(first);
}

SplitSoftmax::SplitSoftmax(gpt::ExprBuilder &b, const VocabularyShare &share, Value logits,
                           Value targets)
    : share(share), logits(logits),
      targets(b(targets).reshape(gpt::withColumns(logits, 1).getShape())) {
  const Row row = readRow(b);
  const Value local = row.logits.reduce(gpt::Reduction::LogSumExp);
  const Value chosen = b.where(row.columns, Equal, row.target, row.logits, b.constant(0))
                           .reduce(gpt::Reduction::Sum);

  SmallVector<int64_t> shape(gpt::shapeOf(local));
  const SmallVector<int64_t> pieces(share.ranks, shape.front());
  shape.front() *= share.ranks;
  const Type type = gpt::typeOf(local).clone(shape);
  auto all = b.create<gpt::CollectiveOp>(TypeRange{type, type}, gpt::CollectiveKind::AllGather,
                                         gpt::MeshAxis::Tensor, ValueRange{local, chosen}, nullptr);
  llvm::append_range(rankLogSumExps, b(all.getResult(0)).split(0, pieces));
  llvm::append_range(rankChosen, b(all.getResult(1)).split(0, pieces));
}

SplitSoftmax::Row SplitSoftmax::readRow(gpt::ExprBuilder &b) const {
  const Type f32 = b.ops.getF32Type();
  const ArrayRef<int64_t> shape = gpt::shapeOf(logits);
  const gpt::Expr columns = b.iota(shape, static_cast<int64_t>(shape.size()) - 1).convert(f32);
  gpt::Expr x = b(logits).widen();
  // A rank may hold nothing but padding, and the log-sum-exp of only infinities is NaN.
  constexpr double farBelow = -1e30;
  if (share.real)
    x = b.where(columns, Less, share.real, x, b.constant(farBelow));
  return {columns, x, b(targets).convert(f32) - b(share.first)};
}

gpt::Expr SplitSoftmax::logSumExp(gpt::ExprBuilder &b) const {
  gpt::Expr largest = b(rankLogSumExps.front());
  for (const Value each : llvm::drop_begin(rankLogSumExps))
    largest = b.where(largest, Less, each, each, largest);
  gpt::Expr sum = b.constant(0);
  for (const Value each : rankLogSumExps)
    sum = sum + (b(each) - largest).apply<gpt::ExpOp>();
  return largest + sum.apply<gpt::LogOp>();
}

gpt::Expr SplitSoftmax::ifCounted(gpt::Expr value) const {
  gpt::ExprBuilder &b = value.getBuilder();
  return b.where(targets, Less, b(targets).constant(0), b.constant(0), value);
}

gpt::Expr SplitSoftmax::loss(gpt::ExprBuilder &b) const {
  gpt::Expr surprise = logSumExp(b);
  for (const Value chosen : rankChosen)
    surprise = surprise - b(chosen);
  return ifCounted(surprise).total();
}

gpt::Expr SplitSoftmax::gradient(gpt::ExprBuilder &b, Value seed) const {
  const Row row = readRow(b);
  const gpt::Expr probability = (row.logits - logSumExp(b)).apply<gpt::ExpOp>();
  const gpt::Expr error = b.where(row.columns, Equal, row.target, probability + -1.0, probability);
  return (error * ifCounted(b(seed))).convert(gpt::typeOf(logits).getElementType());
}

} // namespace gptc
