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

SmallVector<SmallVector<Value>> VocabularyShard::gather(gpt::ExprBuilder &b,
                                                        ValueRange rows) const {
  SmallVector<int64_t> shape(gpt::shapeOf(rows.front()));
  const SmallVector<int64_t> pieces(ranks, shape.front());
  shape.front() *= ranks;
  const SmallVector<Type> types(rows.size(), gpt::typeOf(rows.front()).clone(shape));
  auto all = b.create<gpt::CollectiveOp>(types, gpt::CollectiveKind::AllGather, Axes::Tensor, rows,
                                         nullptr);
  SmallVector<SmallVector<Value>> gathered;
  for (const Value each : all.getResults())
    llvm::append_range(gathered.emplace_back(), b(each).split(0, pieces));
  return gathered;
}

SplitSoftmax::SplitSoftmax(gpt::ExprBuilder &b, const VocabularyShard &share, Value logits,
                           Value targets, double smoothing)
    : share(share), targets(b(targets).reshape(gpt::withColumns(logits, 1).getShape())),
      smoothing(smoothing) {
  const gpt::SoftmaxRows rows = readRows(b, logits);
  const Value local = rows.logits.reduce(gpt::Reduction::LogSumExp);
  const Value chosen = rows.expectedLogit();
  const auto gathered = share.gather(b, {local, chosen});
  rankLogSumExps = gathered[0];
  rankChosen = gathered[1];
}

gpt::SoftmaxRows SplitSoftmax::readRows(gpt::ExprBuilder &b, Value logits) const {
  const gpt::Expr columns = b.columnsLike(logits);
  gpt::Expr x = b(logits).widen();
  if (share.real)
    x = b.where(columns, Less, share.real, x, b.constant(gpt::paddingLogit));
  const gpt::Expr target = b(targets).convert(b.ops.getF32Type()) - b(share.first);
  return {x, columns, target, share.real, smoothing, share.classes};
}

gpt::Expr joinLogSumExps(gpt::ExprBuilder &b, ArrayRef<Value> parts) {
  gpt::Expr largest = b(parts.front());
  for (const Value each : llvm::drop_begin(parts))
    largest = b.where(largest, Less, each, each, largest);
  gpt::Expr sum = b.constant(0);
  for (const Value each : parts)
    sum = sum + (b(each) - largest).apply<gpt::ExpOp>();
  return largest + sum.apply<gpt::LogOp>();
}

SmallVector<Value> SplitSoftmax::losses(gpt::ExprBuilder &b, TypeRange types) const {
  gpt::Expr expected = b(rankChosen.front());
  for (const Value chosen : llvm::drop_begin(rankChosen))
    expected = expected + b(chosen);
  return gpt::lossesOf(joinLogSumExps(b, rankLogSumExps), expected, b(targets), types);
}

gpt::Expr SplitSoftmax::gradient(gpt::ExprBuilder &b, Value logits, Value seed,
                                 Value squaresSeed) const {
  const gpt::SoftmaxRows rows = readRows(b, logits);
  return rows.gradient(joinLogSumExps(b, rankLogSumExps), b(targets), seed, squaresSeed)
      .convert(gpt::typeOf(logits).getElementType());
}

} // namespace gptc
