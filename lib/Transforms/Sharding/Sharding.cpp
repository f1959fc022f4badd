#include "Sharding.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/KernelShapes.h"

using namespace mlir;

namespace gptc {

using enum gpt::CollectiveKind;

static SmallVector<int64_t> withFirst(ArrayRef<int64_t> shape, int64_t size) {
  SmallVector<int64_t> changed(shape);
  changed.front() = size;
  return changed;
}

RankedTensorType ShardBuilder::localType(Value whole, const Sharding &sharding) const {
  SmallVector<int64_t> shape(gpt::shapeOf(whole));
  if (sharding.kind == Sharding::Tokens)
    shape = withFirst(ArrayRef(shape).drop_front(), ceilDiv(tokens[0] * tokens[1], ranks));
  if (sharding.kind == Sharding::Split)
    shape[sharding.split.getDimension()] /= ranks;
  return gpt::typeOf(whole).clone(shape);
}

gpt::SplitAttr ShardBuilder::rescale(gpt::SplitAttr split, int64_t dimension, int64_t size) const {
  const int64_t total = gpt::sumOf(split.getSegments());
  SmallVector<int64_t> segments;
  for (const int64_t segment : split.getSegments()) {
    if (segment * size % (total * ranks))
      return nullptr;
    segments.push_back(segment * size / total);
  }
  return gpt::SplitAttr::get(split.getContext(), dimension, segments);
}

gpt::Expr ShardBuilder::wholeOf(ArrayRef<gpt::Expr> parts, gpt::SplitAttr split) const {
  const SmallVector<int64_t> sizes =
      llvm::map_to_vector(split.getSegments(), [&](int64_t segment) { return segment / ranks; });
  SmallVector<Value> pieces(sizes.size() * ranks);
  for (auto [rank, part] : llvm::enumerate(parts))
    for (auto [segment, piece] : llvm::enumerate(part.split(split.getDimension(), sizes)))
      pieces[segment * ranks + rank] = piece;
  return parts.front().getBuilder().concat(pieces, split.getDimension());
}

SmallVector<Value> ShardBuilder::partsOf(gpt::Expr whole, gpt::SplitAttr split) const {
  SmallVector<int64_t> sizes;
  for (const int64_t segment : split.getSegments())
    sizes.append(ranks, segment / ranks);
  SmallVector<SmallVector<Value>> pieces(ranks);
  for (auto [index, piece] : llvm::enumerate(whole.split(split.getDimension(), sizes)))
    pieces[index % ranks].push_back(piece);
  return llvm::map_to_vector(pieces, [&](ValueRange own) -> Value {
    return whole.getBuilder().concat(own, split.getDimension());
  });
}

gpt::Expr ShardBuilder::gatherSplit(gpt::Expr local, gpt::SplitAttr split) const {
  const ArrayRef<int64_t> shape = gpt::shapeOf(local);
  const gpt::Expr all =
      local.getBuilder().collective(AllGather, axes, local, withFirst(shape, shape[0] * ranks));
  return wholeOf(all.split(0, SmallVector<int64_t>(ranks, shape[0])), split);
}

gpt::Expr ShardBuilder::sliceSplit(gpt::Expr whole, gpt::SplitAttr split) const {
  gpt::ExprBuilder &b = whole.getBuilder();
  const SmallVector<Value> parts = partsOf(whole, split);
  return b.collective(Slice, axes, b.concat(parts, 0), gpt::shapeOf(parts.front()));
}

Value ShardBuilder::clearPadding(gpt::Expr local) const {
  const int64_t count = tokens[0] * tokens[1];
  if (count % ranks == 0 || !gpt::isFloat(local))
    return local;
  gpt::ExprBuilder &b = local.getBuilder();
  const Type f32 = b.ops.getF32Type();
  const ArrayRef<int64_t> shape = gpt::shapeOf(local);
  const gpt::Expr first = readRank(b, axes).convert(f32) * static_cast<double>(shape.front());
  return b
      .where(b.iota(shape, 0).convert(f32), gpt::Comparison::Less,
             static_cast<double>(count) - first, local.widen(), local.constant(0))
      .convert(gpt::typeOf(local).getElementType());
}

Value ShardBuilder::convert(gpt::ExprBuilder &b, Value whole, const Share &share,
                            const Sharding &wanted) const {
  if (share.sharding == wanted)
    return share.local;
  const ArrayRef<int64_t> shape = gpt::shapeOf(whole);
  const int64_t count = ShapedType::getNumElements(tokens), padded = roundUp(count, ranks);
  const auto toTokens = [&](gpt::CollectiveKind kind, gpt::Expr x) {
    return b.collective(kind, axes, x.reshape(withFirst(shape.drop_front(), count)).padTo(padded),
                        localType(whole, Sharding::Tokens).getShape());
  };

  gpt::Expr x = b(share.local);
  switch (share.sharding.kind) {
  case Sharding::Whole:
    break;
  case Sharding::Partial:
    if (wanted.kind == Sharding::Tokens)
      return toTokens(ReduceScatter, x);
    x = b.collective(AllReduce, axes, x, shape);
    break;
  case Sharding::Tokens:
    x = b.collective(AllGather, axes, x, withFirst(gpt::shapeOf(x), padded))
            .takeFirst(count)
            .reshape(shape);
    break;
  case Sharding::Split:
    x = gatherSplit(x, share.sharding.split);
    break;
  }

  switch (wanted.kind) {
  case Sharding::Whole:
    return x;
  case Sharding::Partial: {
    const gpt::Expr rank = readRank(b, axes);
    return b.where(rank, gpt::Comparison::Equal, rank.constant(0), x.widen(), x.constant(0))
        .convert(gpt::typeOf(x).getElementType());
  }
  case Sharding::Tokens:
    return toTokens(Slice, x);
  case Sharding::Split:
    return sliceSplit(x, wanted.split);
  }
  llvm_unreachable("unknown sharding");
}

} // namespace gptc
