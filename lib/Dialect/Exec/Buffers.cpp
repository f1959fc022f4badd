// Buffers, and the launches that use them.
#include "gptc/Dialect/Exec/Ops.h"

using namespace mlir;

namespace gptc::exec {

static MemRefType typeOf(Value buffer) { return cast<MemRefType>(buffer.getType()); }

Type toMlirType(ElementType type, MLIRContext *context) {
  Builder builder(context);
  const Type types[] = {builder.getF32Type(),
                        builder.getBF16Type(),
                        builder.getF16Type(),
                        builder.getI32Type(),
                        builder.getType<Float8E4M3FNType>(),
                        builder.getType<Float8E5M2Type>()};
  return types[static_cast<int>(type)];
}

ElementType elementTypeOf(Type type) {
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isF16())
    return ElementType::F16;
  if (type.isFloat(8))
    return isa<Float8E5M2Type>(type) ? ElementType::E5M2 : ElementType::E4M3;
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

bool isOnHost(Value buffer, const SymbolTable &symbols) {
  Operation *root = rangeOf(buffer).root.getDefiningOp();
  if (auto state = dyn_cast<StateOp>(root))
    return symbols.lookup<gpt::StateOp>(state.getStateAttr().getAttr()).getHost();
  return cast<AllocOp>(root).getHost();
}

llvm::MapVector<Value, Lifetime> scratchLifetimes(Block &entry) {
  llvm::MapVector<Value, Lifetime> lifetimes;
  int64_t time = -1;
  const auto use = [&](LaunchOp launch) {
    for (Value operand : launch.getOperands()) {
      const Value root = rangeOf(operand).root;
      if (root.getDefiningOp<AllocOp>())
        lifetimes.try_emplace(root, Lifetime{time, time}).first->second.last = time;
    }
  };
  for (Operation &op : entry) {
    if (auto launch = dyn_cast<LaunchOp>(op)) {
      ++time;
      use(launch);
    } else if (auto done = dyn_cast<DoneOp>(op); done && done.getLaunch()) {
      use(done.getLaunch());
    }
  }
  return lifetimes;
}

LaunchOp DoneOp::getLaunch() { return getStarted().getDefiningOp<LaunchOp>(); }

SmallVector<int64_t> countsOf(LaunchOp collective, const CollectiveShape &shape) {
  const int pieces =
      shape.kind == Collective::AllToAll ? gpt::meshOf(collective).size(shape.axes) : 1;
  SmallVector<int64_t> counts;
  for (auto [from, to] : llvm::zip(collective.getInputs(), collective.getOutputs()))
    counts.push_back(std::min(typeOf(from).getNumElements(), typeOf(to).getNumElements()) / pieces);
  return counts;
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
  if (!definition || !isLaunchable(definition))
    return emitOpError() << "names no kernel " << getKernelAttr();
  if (auto collective = dyn_cast<CollectiveOp>(definition)) {
    if (getRows() != getInputs().size())
      return emitOpError() << "needs a row for each tensor that it moves";
    return gpt::verifyTransfers(*this, collective.getShape().kind, collective.getShape().axes,
                                getInputs().getTypes(), getOutputs().getTypes());
  }
  if (isa<TransferOp>(definition) &&
      (getRows() != getInputs().size() ||
       !llvm::equal(getInputs().getTypes(), getOutputs().getTypes())))
    return emitOpError() << "needs a row, and an output of the same type, for each input";
  if (getStarted() && !queueOf(definition))
    return emitOpError() << "can only run beside other launches if it is a collective, a transfer "
                            "or a host kernel";
  auto kernel = dyn_cast<KernelOp>(definition);
  SmallVector<Value> buffers(getOperands().take_front(getInputs().size() + getOutputs().size()));
  if (auto matmul = dyn_cast<MatmulOp>(definition); matmul && matmul.getEpilogue()) {
    const size_t own = 2 + matmul.getBias();
    if (getInputs().size() < own || getOutputs().empty())
      return emitOpError() << "lacks an operand of its product";
    kernel = matmul.findEpilogue();
    buffers.assign(1, getOutputs().front());
    llvm::append_range(buffers, getInputs().drop_front(own));
    llvm::append_range(buffers, getOutputs().drop_front());
    if (!llvm::equal(ValueRange(buffers).drop_front().getTypes(),
                     matmul.getEpilogueOperandsAttr().getAsValueRange<TypeAttr>()))
      return emitOpError() << "needs the buffers that its kernel's epilogue_operands lists";
  }
  if (!kernel)
    return success();
  SmallVector<Type> given;
  for (Value buffer : buffers)
    given.push_back(MemRefType::get(ShapedType::kDynamic, typeOf(buffer).getElementType()));
  if (getImmediates())
    for (auto immediate : getImmediates()->getAsRange<TypedAttr>())
      given.push_back(immediate.getType());
  const SmallVector<Type> expected(kernel.getBody()->getArgumentTypes());
  if (given != expected)
    return emitOpError() << "passes (" << given << "), but the kernel takes (" << expected << ")";
  return success();
}

bool isLaunchable(Operation *op) {
  auto generated = dyn_cast<KernelOp>(op);
  return isa<KernelDefinition>(op) && !(generated && generated.getProductParts());
}

StringRef categoryOf(Operation *kernel) {
  if (auto generated = dyn_cast<KernelOp>(kernel))
    return generated.getHost() ? "host" : "generated";
  return kernel->getName().stripDialect();
}

std::optional<int> queueOf(Operation *kernel) {
  if (auto collective = dyn_cast<CollectiveOp>(kernel))
    return gptc::queueOf(collective.getShape().axes);
  if (auto transfer = dyn_cast<TransferOp>(kernel))
    return gptc::queueOf(transfer.getToHost() ? OffloadQueue::ToHost : OffloadQueue::ToDevice);
  if (auto generated = dyn_cast<KernelOp>(kernel); generated && generated.getHost())
    return gptc::queueOf(OffloadQueue::Host);
  return std::nullopt;
}

} // namespace gptc::exec
