// Regions and views.
#include "gptc/Dialect/Gpt/Expr.h"

using namespace mlir;

namespace gptc::gpt {

static LogicalResult verifyYield(Operation *op, Block &body) {
  auto yield = body.empty() ? nullptr : dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), op->getResultTypes()))
    return op->emitOpError() << "must end in a gpt.yield of its result types";
  return success();
}

SmallVector<int64_t> RepeatOp::getKinds() {
  SmallVector<int64_t> kinds(getCount(), 0);
  if (const std::optional<ArrayRef<int64_t>> pattern = getPattern())
    for (auto [trip, kind] : llvm::enumerate(kinds))
      kind = (*pattern)[trip % pattern->size()];
  return kinds;
}

LogicalResult RepeatOp::verifyRegions() {
  if ((*this)->getParentOfType<RepeatOp>())
    return emitOpError() << "cannot be nested";
  const int64_t bodies = getNumRegions();
  if (bodies == 0 || (getPattern() ? getPattern()->empty() : bodies > 1))
    return emitOpError() << "needs one body, or a `pattern` that chooses among several";
  for (const int64_t kind : getPattern().value_or(ArrayRef<int64_t>()))
    if (kind < 0 || kind >= bodies)
      return emitOpError() << "has " << kind << " in its pattern, but its bodies are 0 to "
                           << bodies - 1;
  for (Region &body : getBodies()) {
    if (!llvm::equal(getOperandTypes(), getResultTypes()) ||
        !llvm::equal(body.getArgumentTypes(), getResultTypes()))
      return emitOpError() << "must have the same types for its operands, arguments and results";
    if (failed(verifyYield(*this, body.front())))
      return failure();
  }
  return success();
}

LogicalResult FusionOp::verifyRegions() {
  if (failed(verifyYield(*this, *getBody())))
    return failure();
  for (Operation &op : getBody()->without_terminator())
    if (!op.hasTrait<Primitive>())
      return op.emitOpError() << "is not a primitive, so it cannot be fused";
  return success();
}

LogicalResult ReshapeOp::verify() {
  // The batch size is unknown, so both shapes must have equally many dynamic dimensions.
  const auto measure = [](Value tensor) {
    int64_t batches = 0;
    int64_t elements = 1;
    for (int64_t size : shapeOf(tensor))
      ShapedType::isDynamic(size) ? ++batches : elements *= size;
    return std::pair(batches, elements);
  };
  if (measure(getInput()) != measure(getResult()))
    return emitOpError() << "changes the number of elements, from " << getInput().getType()
                         << " to " << getType();
  return success();
}

LogicalResult ReshapeOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] = b(gradients.ofResults[0]).reshape(shapeOf(getInput()));
  return success();
}

static LogicalResult verifyPieces(Operation *op, Value whole, ValueRange pieces,
                                  uint64_t dimension) {
  const ArrayRef<int64_t> shape = shapeOf(whole);
  if (dimension >= shape.size() || ShapedType::isDynamic(shape[dimension]))
    return op->emitOpError() << "needs a static dimension " << dimension << " in "
                             << whole.getType();
  int64_t total = 0;
  for (auto [index, piece] : llvm::enumerate(pieces)) {
    SmallVector<int64_t> sizes(shapeOf(piece));
    if (sizes.size() == shape.size() && sizes[dimension] > 0)
      total += std::exchange(sizes[dimension], shape[dimension]);
    if (ArrayRef(sizes) != shape)
      return op->emitOpError() << "piece #" << index << " of type " << piece.getType()
                               << " is no slice of " << whole.getType();
  }
  if (total != shape[dimension])
    return op->emitOpError() << "has pieces that add up to " << total << ", expected "
                             << shape[dimension];
  return success();
}

LogicalResult SplitOp::verify() {
  return verifyPieces(*this, getInput(), getPieces(), getDimension());
}

LogicalResult SplitOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  SmallVector<Value> pieces;
  for (auto [piece, gradient] : llvm::zip(getPieces(), gradients.ofResults))
    pieces.push_back(gradient ? gradient : b.filled(typeOf(piece), 0));
  gradients.ofOperands[0] = b.concat(pieces, getDimension());
  return success();
}

LogicalResult SliceOp::verify() {
  const ArrayRef<int64_t> whole = shapeOf(getInput());
  SmallVector<int64_t> sizes(shapeOf(*this));
  const size_t dimension = getDimension();
  if (dimension >= whole.size() || ShapedType::isDynamic(whole[dimension]))
    return emitOpError() << "needs a static dimension " << dimension << " in "
                         << getInput().getType();
  const int64_t size =
      sizes.size() == whole.size() ? std::exchange(sizes[dimension], whole[dimension]) : 0;
  if (size < 1 || ArrayRef(sizes) != whole)
    return emitOpError() << "gives " << getType() << ", which is no slice of "
                         << getInput().getType();
  if (size > whole[dimension] - getStartAttr().getInt())
    return emitOpError() << "takes " << size << " from " << getStart() << " on, but there are only "
                         << whole[dimension];
  return success();
}

SmallVector<Value> SliceOp::decompose(ExprBuilder &b) {
  const int64_t dimension = getDimensionAttr().getInt(), start = getStartAttr().getInt();
  const int64_t size = shapeOf(*this)[dimension];
  SmallVector<int64_t> sizes{start, size, shapeOf(getInput())[dimension] - start - size};
  llvm::erase(sizes, 0);
  return {b(getInput()).split(dimension, sizes)[start > 0]};
}

LogicalResult ConcatOp::verify() {
  return verifyPieces(*this, getResult(), getPieces(), getDimension());
}

LogicalResult ConcatOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  SmallVector<int64_t> sizes;
  for (Value piece : getPieces())
    sizes.push_back(shapeOf(piece)[getDimension()]);
  llvm::copy(b(gradients.ofResults[0]).split(getDimension(), sizes), gradients.ofOperands.begin());
  return success();
}

void SplitOp::localize(ArrayRef<int64_t> /*whole*/, bool byTokens) {
  setDimension(getDimension() - byTokens);
}

void ConcatOp::localize(ArrayRef<int64_t> /*whole*/, bool byTokens) {
  setDimension(getDimension() - byTokens);
}

} // namespace gptc::gpt
