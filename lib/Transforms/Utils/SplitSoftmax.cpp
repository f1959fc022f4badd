#include "SplitSoftmax.h"

#include "Rewrites.h"

using namespace mlir;

namespace gptc {

using enum gpt::Comparison;

VocabularyShard::VocabularyShard(gpt::ExprBuilder &b, int64_t columns,
                                 std::optional<uint64_t> classes)
    : ranks(gpt::meshOf(b.ops.getBlock()->getParentOp()).tensor),
      classes(static_cast<int64_t>(classes.value_or(columns * ranks))) {
  const gpt::Expr rank = readRank(b, Axes::Tensor);
  first = rank.convert(b.ops.getF32Type()) * static_cast<double>(columns);
  if (this->classes < columns * ranks)
    real = static_cast<double>(this->classes) - b(first);
}

SplitSoftmax::SplitSoftmax(gpt::ExprBuilder &b, const VocabularyShard &share, Value logits,
                           Value targets, double smoothing)
    : share(share), targets(b(targets).reshape(gpt::withColumns(logits, 1).getShape())),
      smoothing(smoothing) {
  const gpt::SoftmaxRows rows = readRows(b, logits);
  const Value local = rows.logits.reduce(gpt::Reduction::LogSumExp);
  const Value chosen = rows.expectedLogit();

  SmallVector<int64_t> shape(gpt::shapeOf(local));
  const SmallVector<int64_t> pieces(share.ranks, shape.front());
  shape.front() *= share.ranks;
  const Type type = gpt::typeOf(local).clone(shape);
  auto all = b.create<gpt::CollectiveOp>(TypeRange{type, type}, gpt::CollectiveKind::AllGather,
                                         Axes::Tensor, ValueRange{local, chosen}, nullptr);
  llvm::append_range(rankLogSumExps, b(all.getResult(0)).split(0, pieces));
  llvm::append_range(rankChosen, b(all.getResult(1)).split(0, pieces));
}

gpt::SoftmaxRows SplitSoftmax::readRows(gpt::ExprBuilder &b, Value logits) const {
  const gpt::Expr columns = b.columnsLike(logits);
  gpt::Expr x = b(logits).widen();
  // A rank may hold nothing but padding, and the log-sum-exp of only infinities is NaN.
  constexpr double farBelow = -1e30;
  if (share.real)
    x = b.where(columns, Less, share.real, x, b.constant(farBelow));
  const gpt::Expr target = b(targets).convert(b.ops.getF32Type()) - b(share.first);
  return {x, columns, target, share.real, smoothing, share.classes};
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

SmallVector<Value> SplitSoftmax::losses(gpt::ExprBuilder &b, bool squares) const {
  gpt::Expr expected = b(rankChosen.front());
  for (const Value chosen : llvm::drop_begin(rankChosen))
    expected = expected + b(chosen);
  return gpt::sumLosses(logSumExp(b), expected, b(targets), squares);
}

gpt::Expr SplitSoftmax::gradient(gpt::ExprBuilder &b, Value logits, Value seed,
                                 Value squaresSeed) const {
  const gpt::SoftmaxRows rows = readRows(b, logits);
  return rows.gradient(logSumExp(b), b(targets), seed, squaresSeed)
      .convert(gpt::typeOf(logits).getElementType());
}

} // namespace gptc
