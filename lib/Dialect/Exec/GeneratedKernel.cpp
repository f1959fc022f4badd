// A generated kernel, and the ops inside it.
#include "gptc/Dialect/Exec/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc::exec {

RowSum SumRowsOp::getShape() {
  return {getPerColumn() ? (*this)->getParentOfType<KernelOp>().getColumnsAttr().getInt() : 1,
          getAccumulate()};
}

SmallVector<SumRowsOp, 4> KernelOp::getSums() {
  SmallVector<SumRowsOp, 4> sums;
  for (Value argument : getBody()->getArguments())
    for (Operation *user : argument.getUsers())
      if (auto sum = dyn_cast<SumRowsOp>(user); sum && sum.getBuffer() == argument)
        sums.push_back(sum);
  return sums;
}

int64_t KernelOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  int64_t floats = 0;
  for (SumRowsOp sum : getSums())
    floats += partialFloats(sum.getShape().columns);
  return floats * elementBytes(ElementType::F32) *
         sumParts(getHost() ? Backend::Cpu : backend, rows, getColumnsAttr().getInt());
}

bool KernelOp::overwrites(unsigned operand, int64_t elements, int64_t rows) {
  const Value buffer = getBody()->getArgument(operand);
  if (!buffer.hasOneUse())
    return false;
  if (auto sum = dyn_cast<SumRowsOp>(*buffer.user_begin()))
    return !sum.getAccumulate();
  auto store = dyn_cast<StoreOp>(*buffer.user_begin());
  return store &&
         elements == rows * (variesWithColumn(store.getMap()) ? getColumnsAttr().getInt() : 1);
}

EpilogueShape KernelOp::getEpilogueShape() {
  EpilogueShape shape{};
  shape.columns = getColumnsAttr().getInt();
  shape.parts = static_cast<int32_t>(getProductPartsAttr().getInt());
  shape.keepsProduct = getKeepsProduct();
  shape.isTanhGelu = getTanhGelu();
  for (Operation &op : *getBody()) {
    shape.reductions += isa<SweepOp>(op) ? static_cast<int32_t>(op.getNumResults()) : 0;
    shape.finishesRows |= isa<StoreOp, SumRowsOp>(op);
    shape.guesses |= isa<ExpectOp>(op);
  }
  return shape;
}

Work KernelOp::getWork(LaunchOp &launch) {
  return getWork(launch.getRowsAttr().getInt(), llvm::map_to_vector(launch.getOperands(), bytesOf));
}

/// An element that several sweeps or rows load is counted once, as if a cache kept it.
Work KernelOp::getWork(int64_t rows, ArrayRef<int64_t> bufferBytes) {
  const auto elementsOf = [&](Operation *op) {
    return rows * (isa<SweepOp>(op->getParentOp()) ? getColumnsAttr().getInt() : 1);
  };
  DenseSet<std::pair<Value, AffineMap>> inCache;
  Work work;
  const auto move = [&](auto access) {
    const int64_t size = access.getBuffer().getType().getElementTypeBitWidth() / 8;
    const int64_t most = bufferBytes[cast<BlockArgument>(access.getBuffer()).getArgNumber()];
    if (inCache.insert({access.getBuffer(), access.getMap()}).second || isa<StoreOp>(access))
      work.bytes += std::min(elementsOf(access) * size, most);
  };
  walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>(move).Case([&](SumRowsOp sum) {
      work.bytes +=
          sum.getShape().columns * elementBytes(ElementType::F32) * (sum.getAccumulate() ? 2 : 1);
    });
    if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) && op->getNumOperands())
      work.flops += elementsOf(op);
  });
  return work;
}

AffineExpr rowStart(AffineMap map) {
  MLIRContext *context = map.getContext();
  return map.getResult(0).replace(getAffineDimExpr(1, context), getAffineConstantExpr(0, context));
}

static LogicalResult verifyMap(Operation *op, AffineMap map, unsigned symbols) {
  if (map.getNumDims() != 2 || map.getNumSymbols() != symbols || map.getNumResults() != 1)
    return op->emitOpError() << "needs a map from the row, the column and " << symbols
                             << " symbols to one result";
  const AffineExpr column = getAffineDimExpr(1, op->getContext());
  if (variesWithColumn(map) &&
      simplifyAffineExpr(map.getResult(0) - rowStart(map), 2, symbols) != column)
    return op->emitOpError() << "needs a map that ignores the column or adds it once";
  return success();
}

static LogicalResult verifyElement(Operation *op, Value buffer, Value value) {
  if (cast<MemRefType>(buffer.getType()).getElementType().isInteger() !=
      value.getType().isInteger())
    return op->emitOpError() << "cannot move " << value.getType() << " to or from "
                             << buffer.getType();
  return success();
}

LogicalResult LoadOp::verify() {
  return success(succeeded(verifyMap(*this, getMap(), getIndex() ? 1 : 0)) &&
                 succeeded(verifyElement(*this, getBuffer(), getResult())));
}

LogicalResult StoreOp::verify() {
  return success(succeeded(verifyMap(*this, getMap(), 0)) &&
                 succeeded(verifyElement(*this, getBuffer(), getValue())));
}

LogicalResult IndexOp::verify() {
  if (failed(verifyMap(*this, getMap(), 0)))
    return failure();
  if (variesWithColumn(getMap()) && rowStart(getMap()) != 0)
    return emitOpError() << "cannot depend on both the row and the column";
  return success();
}

LogicalResult SweepOp::verifyRegions() {
  auto yield = getBody()->empty() ? nullptr : dyn_cast<YieldOp>(getBody()->back());
  if (!yield || yield.getNumOperands() != getNumResults() ||
      getLogSumExp().size() != getNumResults() || (getMax() && getMax()->size() != getNumResults()))
    return emitOpError() << "needs a yielded value and a kind of reduction for each result";
  if (!llvm::all_equal(
          llvm::map_to_vector(getOps<IsColumnOp>(), [](IsColumnOp op) { return op.getColumn(); })))
    return emitOpError() << "can single out only one column";
  return success();
}

std::optional<bool> variesWithColumn(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<bool>>(op)
      .Case<LoadOp, StoreOp, IndexOp>([](auto access) { return variesWithColumn(access.getMap()); })
      .Case([](SumRowsOp sum) { return sum.getPerColumn(); })
      .Case<UniformOp, ReduceOp>([](auto) { return true; })
      .Case<RowKeyOp, arith::ConstantOp>([](auto) { return false; })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace gptc::exec
