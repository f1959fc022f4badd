#include "Rewrites.h"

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
