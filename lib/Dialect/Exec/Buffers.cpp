// Buffers, and the launches that use them.
#include "gptc/Dialect/Exec/Ops.h"

#include "gptc/Dialect/Gpt/Ops.h"

using namespace mlir;

namespace gptc::exec {

static MemRefType typeOf(Value buffer) { return cast<MemRefType>(buffer.getType()); }

ElementType elementTypeOf(Type type) {
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isF16())
    return ElementType::F16;
  return type.isF32() ? ElementType::F32 : ElementType::I32;
}

int64_t bytesOf(Value buffer) {
  return typeOf(buffer).getNumElements() * typeOf(buffer).getElementTypeBitWidth() / 8;
}

Range rangeOf(Value buffer) {
  Range range{buffer, 0, bytesOf(buffer)};
  while (auto view = range.root.getDefiningOp<ViewOp>()) {
    range.offset +=
        static_cast<int64_t>(view.getOffset()) * typeOf(view).getElementTypeBitWidth() / 8;
    range.root = view.getSource();
  }
  return range;
}

llvm::MapVector<Value, Lifetime> scratchLifetimes(Block &entry) {
  llvm::MapVector<Value, Lifetime> lifetimes;
  int64_t time = 0;
  for (auto launch : entry.getOps<LaunchOp>()) {
    for (Value operand : launch.getOperands()) {
      const Value root = rangeOf(operand).root;
      if (root.getDefiningOp<AllocOp>())
        lifetimes.try_emplace(root, Lifetime{time, time}).first->second.last = time;
    }
    ++time;
  }
  return lifetimes;
}

LogicalResult StateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto state = symbols.lookupNearestSymbolFrom<gpt::StateOp>(*this, getStateAttr());
  if (!state)
    return emitOpError() << "names no state " << getStateAttr();
  const RankedTensorType tensor = state.getTensorType();
  const auto expected = MemRefType::get(tensor.getNumElements(), tensor.getElementType());
  if (getType() != expected)
    return emitOpError() << "has type " << getType() << ", expected " << expected;
  return success();
}

LogicalResult ViewOp::verify() {
  if (!getType().hasStaticShape() || !typeOf(getSource()).hasStaticShape())
    return emitOpError() << "needs buffers of known size";
  const int64_t end = static_cast<int64_t>(getOffset()) + getType().getNumElements();
  if (end > typeOf(getSource()).getNumElements())
    return emitOpError() << "ends at element " << end << " of "
                         << typeOf(getSource()).getNumElements();
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *definition = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (!definition || !definition->hasTrait<KernelDefinition>())
    return emitOpError() << "names no kernel " << getKernelAttr();
  auto kernel = dyn_cast<KernelOp>(definition);
  if (!kernel)
    return success();
  SmallVector<Type> given;
  for (Value buffer : llvm::concat<Value>(getInputs(), getOutputs()))
    given.push_back(MemRefType::get(ShapedType::kDynamic, typeOf(buffer).getElementType()));
  if (getImmediates())
    for (auto immediate : getImmediates()->getAsRange<TypedAttr>())
      given.push_back(immediate.getType());
  const SmallVector<Type> expected(kernel.getBody()->getArgumentTypes());
  if (given != expected)
    return emitOpError() << "passes (" << given << "), but the kernel takes (" << expected << ")";
  return success();
}

} // namespace gptc::exec
