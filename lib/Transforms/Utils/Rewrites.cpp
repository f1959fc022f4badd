#include "Rewrites.h"

#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

SmallVector<Value> decompose(gpt::Decomposable op, OpBuilder &builder) {
  gpt::ExprBuilder b(builder, op.getLoc());
  SmallVector<Value> results = op.decompose(b);
  for (auto [result, original] : llvm::zip(results, op->getResults()))
    result = b(result).convert(gpt::typeOf(original).getElementType());
  return results;
}

bool isBackward(Operation *op) { return gpt::originOf(op).getPhase() == gpt::Phase::Backward; }

Value rootOf(Value value) {
  while (isa_and_present<gpt::ReshapeOp, gpt::SplitOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

int64_t bytesOf(Value tensor) {
  return gpt::typeOf(tensor).getNumElements() * gpt::typeOf(tensor).getElementTypeBitWidth() / 8;
}

SmallVector<int64_t> cutInto(int64_t total, int64_t step) {
  SmallVector<int64_t> sizes(total / step, step);
  if (total % step)
    sizes.push_back(total % step);
  return sizes;
}

bool isFusionBarrier(Operation *op) {
  return !op->hasTrait<gpt::Primitive>() && !op->hasTrait<gpt::View>() &&
         !isa<gpt::ConstantOp>(op) &&
         (!isa<gpt::Decomposable>(op) || op->hasTrait<gpt::MatmulLike>());
}

void moveStates(gpt::ExprBuilder &b, gpt::CollectiveKind kind, Axes axes,
                ArrayRef<gpt::StateOp> from, ArrayRef<gpt::StateOp> to) {
  SmallVector<Value> inputs;
  SmallVector<Attribute> names;
  for (auto [source, destination] : llvm::zip_equal(from, to)) {
    inputs.push_back(b.make<gpt::ReadOp>(source));
    names.push_back(SymbolRefAttr::get(destination));
  }
  b.create<gpt::CollectiveOp>(TypeRange(), kind, axes, inputs, b.ops.getArrayAttr(names));
}

gpt::StateOp parameterOf(gpt::StateOp state, const SymbolTable &symbols) {
  auto parameter = symbols.lookup<gpt::StateOp>(state.getParameter().value_or(""));
  return parameter ? parameter : state;
}

gpt::Expr readTensorRank(gpt::ExprBuilder &b) {
  return b.make<gpt::ReadOp>(RankedTensorType::get({}, b.ops.getI32Type()), states::tensorRank);
}

gpt::StateOp declareState(ModuleOp module, gpt::Kind kind, const Twine &name, Type type) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  if (auto functions = module.getOps<func::FuncOp>(); !functions.empty())
    builder.setInsertionPoint(*functions.begin());
  return gpt::StateOp::create(builder, module.getLoc(), kind, name, type);
}

func::FuncOp addEntryPoint(ModuleOp module, StringRef name) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto entry =
      func::FuncOp::create(builder, module.getLoc(), name, builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(entry.addEntryBlock());
  func::ReturnOp::create(builder, module.getLoc());
  return entry;
}

} // namespace gptc
