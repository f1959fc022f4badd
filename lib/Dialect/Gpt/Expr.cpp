#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

Expr Expr::constant(double value) const {
  return isHalf(*this) ? builder->constant(value)
                       : builder->constant(value, typeOf(*this).getElementType());
}

Expr Expr::reduce(Reduction reduction) const {
  const Value input = widen();
  return builder->make<ReduceOp>(withColumns(input, 1), reduction, input);
}

Expr Expr::rowMean() const {
  return reduce(Reduction::Sum) * (1.0 / static_cast<double>(columnsOf(shapeOf(*this))));
}

Expr Expr::sumRows() const {
  return builder->make<SumRowsOp>(
      RankedTensorType::get(columnsOf(shapeOf(*this)), builder->ops.getF32Type()), *this);
}

Expr Expr::total() const {
  const Expr rows = columnsOf(shapeOf(*this)) == 1 ? *this : reduce(Reduction::Sum);
  return builder->make<SumRowsOp>(RankedTensorType::get({}, builder->ops.getF32Type()), rows);
}

Expr Expr::sumTo(ArrayRef<int64_t> shape) const {
  const ArrayRef<int64_t> from = shapeOf(*this);
  if (ShapedType::getNumElements(shape) == typeOf(*this).getNumElements())
    return reshape(shape);
  if (ShapedType::getNumElements(shape) == 1)
    return total().reshape(shape);
  if (shape.back() != from.back())
    return reduce(Reduction::Sum).sumTo(shape);

  SmallVector<int64_t> to(from.size() - shape.size(), 1);
  llvm::append_range(to, shape);
  const size_t leading = llvm::find_if(to, [](int64_t size) { return size > 1; }) - to.begin();
  if (from.drop_front(leading) == ArrayRef(to).drop_front(leading)) {
    SmallVector<int64_t> rows(from.take_front(leading));
    rows.push_back(ShapedType::getNumElements(shape));
    return reshape(rows).sumRows().reshape(shape);
  }

  // The rows to be summed together are not adjacent, so scatter-add each row to its destination.
  const Type f32 = builder->ops.getF32Type();
  Expr place = builder->filled(RankedTensorType::get(from.drop_back(), f32), 0);
  for (auto [dimension, size] : llvm::enumerate(ArrayRef(to).drop_back()))
    if (size > 1)
      place = place * static_cast<double>(size) +
              builder->iota(from.drop_back(), static_cast<int64_t>(dimension)).convert(f32);
  return builder
      ->make<EmbeddingGradOp>(RankedTensorType::get({rowsOf(to), to.back()}, f32),
                              place.convert(builder->ops.getI32Type()), *this, Value(), nullptr)
      .reshape(shape);
}

Expr Expr::reshape(ArrayRef<int64_t> shape) const {
  return shape == shapeOf(*this) ? *this
                                 : builder->make<ReshapeOp>(typeOf(*this).clone(shape), *this);
}

Expr Expr::convert(Type element) const {
  const RankedTensorType type = typeOf(*this).clone(element);
  return type == getType() ? *this : builder->make<ConvertOp>(type, *this);
}

Expr Expr::widen() const { return isHalf(*this) ? convert(builder->ops.getF32Type()) : *this; }

Expr Expr::padTo(int64_t size) const {
  SmallVector<int64_t> padding(shapeOf(*this));
  padding.front() = size - padding.front();
  if (padding.front() == 0)
    return *this;
  return builder->concat({*this, builder->filled(typeOf(*this).clone(padding), 0)}, 0);
}

Expr Expr::takeFirst(int64_t size) const {
  const int64_t rest = shapeOf(*this).front() - size;
  return rest ? split(0, {size, rest}).front() : *this;
}

SmallVector<Expr, 3> Expr::split(int64_t dimension, ArrayRef<int64_t> sizes) const {
  if (sizes.size() == 1)
    return {*this};
  SmallVector<Type> types;
  for (int64_t size : sizes) {
    SmallVector<int64_t> shape(shapeOf(*this));
    shape[dimension] = size;
    types.push_back(typeOf(*this).clone(shape));
  }
  SmallVector<Expr, 3> pieces;
  for (Value piece : builder->create<SplitOp>(types, *this, dimension).getPieces())
    pieces.emplace_back(*builder, piece);
  return pieces;
}

bool Expr::isJoinedFrom(int64_t count) const {
  auto concat = getDefiningOp<ConcatOp>();
  return count > 1 && concat && llvm::all_of(concat.getPieces(), [&](Value piece) {
           return columnsOf(shapeOf(piece)) * count == columnsOf(shapeOf(*this));
         });
}

SmallVector<Expr, 3> Expr::splitColumns(int64_t count) const {
  if (isJoinedFrom(count))
    return llvm::map_to_vector<3>(getDefiningOp()->getOperands(),
                                  [&](Value piece) { return (*builder)(piece); });
  return split(typeOf(*this).getRank() - 1,
               SmallVector<int64_t>(count, columnsOf(shapeOf(*this)) / count));
}

Expr ExprBuilder::constant(double value, Type element, bool late) {
  return make<ConstantOp>(RankedTensorType::get({}, element), APFloat(value), late);
}

Expr ExprBuilder::filled(RankedTensorType type, double value) {
  return make<BroadcastOp>(type, constant(value, type.getElementType()));
}

Expr ExprBuilder::iota(ArrayRef<int64_t> shape, int64_t dimension) {
  return make<IotaOp>(RankedTensorType::get(shape, ops.getI32Type()), dimension);
}

Expr ExprBuilder::columnsLike(Value tensor) {
  return iota(shapeOf(tensor), typeOf(tensor).getRank() - 1).convert(ops.getF32Type());
}

Expr ExprBuilder::uniform(ArrayRef<int64_t> shape, Value key, int64_t site, RandomSliceAttr slice) {
  return make<UniformOp>(RankedTensorType::get(shape, ops.getF32Type()), key, site, slice);
}

Expr ExprBuilder::where(Value lhs, Comparison comparison, Value rhs, Value chosen,
                        Value otherwise) {
  const Type type = broadcastType({lhs, rhs, chosen, otherwise}, ops.getF32Type());
  return make<WhereOp>(type, comparison, lhs, rhs, chosen, otherwise);
}

Expr ExprBuilder::concat(ValueRange pieces, int64_t dimension) {
  if (pieces.size() == 1)
    return (*this)(pieces.front());
  SmallVector<int64_t> shape(shapeOf(pieces.front()));
  for (Value piece : pieces.drop_front())
    shape[dimension] += shapeOf(piece)[dimension];
  return make<ConcatOp>(typeOf(pieces.front()).clone(shape), pieces, dimension);
}

Expr ExprBuilder::collective(CollectiveKind kind, Axes axes, Value input, ArrayRef<int64_t> shape) {
  const Type type = typeOf(input).clone(shape);
  return (*this)(create<CollectiveOp>(type, kind, axes, input, nullptr).getResult(0));
}

RankedTensorType ExprBuilder::broadcastType(ValueRange values, Type element) {
  SmallVector<int64_t> shape;
  for (Value value : values) {
    const ArrayRef<int64_t> sizes = shapeOf(value);
    if (sizes.size() > shape.size())
      shape.insert(shape.begin(), sizes.size() - shape.size(), 1);
    for (auto [into, size] : llvm::zip(llvm::reverse(shape), llvm::reverse(sizes)))
      if (size != 1)
        into = size;
  }
  return RankedTensorType::get(shape, element);
}

Expr operator-(Expr x) { return x.apply<NegOp>(); }
Expr operator+(Expr lhs, Expr rhs) { return lhs.apply<AddOp>(rhs); }
Expr operator-(Expr lhs, Expr rhs) { return lhs.apply<SubOp>(rhs); }
Expr operator*(Expr lhs, Expr rhs) { return lhs.apply<MulOp>(rhs); }
Expr operator/(Expr lhs, Expr rhs) { return lhs.apply<DivOp>(rhs); }
Expr operator+(Expr lhs, double rhs) { return lhs + lhs.constant(rhs); }
Expr operator-(double lhs, Expr rhs) { return rhs.constant(lhs) - rhs; }
Expr operator*(Expr lhs, double rhs) { return lhs * lhs.constant(rhs); }
Expr operator/(double lhs, Expr rhs) { return rhs.constant(lhs) / rhs; }

} // namespace gptc::gpt
