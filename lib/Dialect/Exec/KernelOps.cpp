// Kernel definitions, and the ops inside generated ones.
#include "gptc/Dialect/Exec/Ops.h"

#include "support/contract/CudaWorkspace.h"

using namespace mlir;

namespace gptc::exec {

static ElementType halfOrF32(std::optional<Type> half) {
  return half ? elementTypeOf(*half) : ElementType::F32;
}

bool MatmulOp::takesHalves() { return getHalfInput().has_value(); }
bool AttentionOp::takesHalves() { return getHalf().has_value(); }
bool ScatterOp::takesHalves() { return getHalf().has_value(); }
bool GroupedMatmulOp::takesHalves() { return getHalf().has_value(); }
bool GroupedSumOp::takesHalves() { return getHalf().has_value(); }

LogicalResult MatmulOp::verify() {
  if (getBiasStride() && !getBias())
    return emitOpError() << "has a bias_stride but no bias";
  if (getBiasStride() && getAccumulate())
    return emitOpError() << "cannot both accumulate and add a bias that is a matrix";
  return success();
}

MatmulShape MatmulOp::getShape() {
  const ArrayRef<int64_t> strides = getStrides();
  return {getMAttr().getInt(),
          getNAttr().getInt(),
          getKAttr().getInt(),
          getTransposeA(),
          getTransposeB(),
          strides[0],
          strides[1],
          strides[2],
          getBias(),
          getAccumulate(),
          halfOrF32(getHalfInput()),
          halfOrF32(getHalfOutput()),
          getTf32(),
          static_cast<int64_t>(getBiasStride())};
}

LogicalResult AttentionOp::verify() {
  const size_t expected = getBackward() ? 8 : 4;
  if (getStrides().size() != expected)
    return emitOpError() << "has " << getStrides().size() << " strides, expected " << expected;
  return success();
}

AttentionShape AttentionOp::getShape() {
  std::array<int64_t, 8> strides{};
  llvm::copy(getStrides(), strides.begin());
  return std::apply(
      [&](auto... stride) {
        return AttentionShape{getSequenceAttr().getInt(),
                              getHeadsAttr().getInt(),
                              getKeyHeadsAttr().getInt(),
                              getHeadSizeAttr().getInt(),
                              getScale().convertToFloat(),
                              getDropout().convertToFloat(),
                              getBackward(),
                              stride...,
                              halfOrF32(getHalf()),
                              getCudnn(),
                              static_cast<int32_t>(getHeadParts()),
                              getAtomic()};
      },
      strides);
}

void AttentionOp::configureLibrary(bool allowed, bool deterministic, int sm) {
  setAtomic(getBackward() && !deterministic);
  setCudnn(allowed && getFlash() && cudnnMayBeFaster(getShape(), sm) &&
           !cudnnObstacle(getShape(), sm));
}

ScatterShape ScatterOp::getShape() {
  return {getTableRowsAttr().getInt(), getColumnsAttr().getInt(),
          getStrideAttr().getInt(),    getSkipped() ? static_cast<int32_t>(*getSkipped()) : -1,
          halfOrF32(getHalf()),        getSplit()};
}

SortShape SortOp::getShape() { return {getExpertsAttr().getInt(), getChoicesAttr().getInt()}; }

GroupedMatmulShape GroupedMatmulOp::getShape() {
  return {static_cast<GroupedMatmulShape::Form>(getForm()),
          getExpertsAttr().getInt(),
          getOutputsAttr().getInt(),
          getInputsAttr().getInt(),
          getStrideXAttr().getInt(),
          getStrideYAttr().getInt(),
          getBias(),
          getAccumulate(),
          halfOrF32(getHalf())};
}

GroupedSumShape GroupedSumOp::getShape() {
  return {getExpertsAttr().getInt(), getColumnsAttr().getInt(), getStrideAttr().getInt(),
          getAccumulate(), halfOrF32(getHalf())};
}

CollectiveShape CollectiveOp::getShape() {
  return {static_cast<Collective>(getKind()), static_cast<Axis>(getAxis()),
          elementTypeOf(getElement())};
}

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

} // namespace gptc::exec
