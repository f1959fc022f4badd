// Rotary positions.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

FailureOr<DimensionRule> RotaryTableOp::getDimensionRule() {
  return DimensionRule::parse(*this, getPositions() ? "bt->bt1e,bt1e" : "->t1e,t1e", "bte");
}

LogicalResult RotaryTableOp::verify() {
  if (!getPositions() && !typeOf(getCos()).hasStaticShape())
    return emitOpError() << "has no positions, so its tables need a static shape";
  const int64_t pairs = columnsOf(shapeOf(getCos()));
  if (std::ssize(getFrequencies()) != pairs || pairs == 0)
    return emitOpError() << "has " << getFrequencies().size() << " frequencies, expected " << pairs
                         << " and at least one";
  return success();
}

SmallVector<Value> RotaryTableOp::decompose(ExprBuilder &b) {
  // Kernels have no constant arrays, so select the frequency by pair index. The chain of selects
  // costs less than the sine.
  const ArrayRef<int64_t> shape = shapeOf(getCos());
  const Type f32 = b.ops.getF32Type();
  const Value given =
      getPositions() ? b(getPositions()).reshape(withColumns(getCos(), 1).getShape()) : Value();
  const Expr pair = b.iota(shape, std::ssize(shape) - 1);
  Expr frequency = b.constant(getFrequencies().front());
  for (size_t index = 1; index < getFrequencies().size(); ++index) {
    const Value number = pair.constant(static_cast<double>(index));
    frequency =
        b.where(pair, Comparison::Equal, number, b.constant(getFrequencies()[index]), frequency);
  }
  const Expr position =
      given ? b.make<ConvertOp>(getCos().getType(), given) : b.iota(shape, 0).convert(f32);
  const Expr angle = position * frequency;
  const double scale = getScale().convertToDouble();
  const auto scaled = [&](Expr table) { return scale == 1 ? table : table * scale; };
  return {scaled(angle.apply<CosOp>()), scaled(angle.apply<SinOp>())};
}

FailureOr<DimensionRule> RotaryOp::getDimensionRule() {
  const bool perToken = typeOf(getCos()).getRank() == typeOf(getInput()).getRank();
  return DimensionRule::parse(*this, perToken ? "*hc,*1e,*1e->*hc" : "bthc,t1e,t1e->bthc", "ce");
}

LogicalResult RotaryOp::verify() {
  const int64_t lanes = columnsOf(shapeOf(getInput())), pairs = columnsOf(shapeOf(getCos()));
  if (2 * pairs > lanes)
    return emitOpError() << "has tables of " << pairs << " pairs, but heads of only " << lanes
                         << " lanes";
  return success();
}

bool RotaryOp::pairsHalves() {
  return !getInterleaved() && 2 * columnsOf(shapeOf(getCos())) == columnsOf(shapeOf(getInput()));
}

/// Rotates each pair of an element of `front` and an element of `back`.
static SmallVector<Value> rotatePairs(Expr front, Expr back, Expr cos, Expr sin) {
  const Type element = typeOf(front).getElementType();
  const Expr x = front.widen(), y = back.widen();
  const Value first = (x * cos - y * sin).convert(element);
  return {first, (y * cos + x * sin).convert(element)};
}

/// The same, for neighbouring lanes. Each pair becomes a row.
static Value rotateNeighbours(Expr lanes, Expr cos, Expr sin) {
  const auto inRowsOf = [](Expr tensor, int64_t columns) {
    SmallVector<int64_t> shape(shapeOf(tensor));
    shape.back() /= columns;
    shape.push_back(columns);
    return tensor.reshape(shape);
  };
  const Expr cosines = inRowsOf(cos, 1), sines = inRowsOf(sin, 1);
  const SmallVector<Expr> pair = inRowsOf(lanes, 2).splitColumns(2);
  return lanes.getBuilder()
      .concat(rotatePairs(pair[0], pair[1], cosines, sines), typeOf(lanes).getRank())
      .reshape(shapeOf(lanes));
}

SmallVector<Value> RotaryOp::decompose(ExprBuilder &b) {
  const Expr x = b(getInput()), cos = b(getCos()), sin = b(getSin());
  const int64_t last = getType().getRank() - 1, pairs = columnsOf(shapeOf(cos));
  const int64_t still = columnsOf(shapeOf(x)) - 2 * pairs;
  SmallVector<int64_t> sizes =
      getInterleaved() ? SmallVector<int64_t>{2 * pairs} : SmallVector<int64_t>{pairs, pairs};
  if (still)
    sizes.push_back(still);
  const SmallVector<Expr> parts = still ? x.split(last, sizes) : x.splitColumns(std::ssize(sizes));
  SmallVector<Value> pieces = getInterleaved()
                                  ? SmallVector<Value>{rotateNeighbours(parts[0], cos, sin)}
                                  : rotatePairs(parts[0], parts[1], cos, sin);
  if (still)
    pieces.push_back(parts.back());
  return {b.concat(pieces, last)};
}

} // namespace gptc::gpt
