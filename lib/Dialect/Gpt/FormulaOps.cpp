#include "gptc/Dialect/Gpt/Formula.h"

using namespace mlir;

namespace gptc::gpt {

static LogicalResult verifyFormula(Operation *op, size_t arguments, StringRef taken, size_t results,
                                   StringRef yielded) {
  Block &formula = op->getRegion(0).front();
  const Type scalar = RankedTensorType::get({}, Float32Type::get(op->getContext()));
  const auto areScalars = [&](TypeRange types) {
    return llvm::all_of(types, [&](Type type) { return type == scalar; });
  };
  if (formula.getNumArguments() != arguments || !areScalars(formula.getArgumentTypes()))
    return op->emitOpError() << "needs " << arguments << " block arguments of " << scalar << ": "
                             << taken;
  auto yield = formula.empty() ? nullptr : dyn_cast<YieldOp>(formula.back());
  if (!yield || yield.getNumOperands() != results)
    return (yield ? yield : op)->emitError()
           << "expected a gpt.yield of " << results << " values: " << yielded;
  for (Operation &inner : formula.without_terminator())
    if ((!inner.hasTrait<Pointwise>() && !isa<ConstantOp>(inner)) || inner.hasTrait<Internal>() ||
        !areScalars(inner.getResultTypes()))
      return inner.emitOpError() << "cannot be in a " << op->getName()
                                 << ", which has only constants and pointwise ops of " << scalar;
  return success();
}

LogicalResult ObjectiveOp::verifyRegions() {
  return verifyFormula(*this, getInputs().size(), "one for each input", 1 + getMetrics().size(),
                       "the loss, and each metric");
}

LogicalResult OptimizerOp::verifyRegions() {
  return verifyFormula(*this, 2 + getSlots().size() + getInputs().size(),
                       "the weight, the gradient, each slot and each input", 1 + getSlots().size(),
                       "the weight, and each slot");
}

SmallVector<Value> applyFormula(ExprBuilder &b, Block &formula, IRMapping &values) {
  const auto isKnown = [&](Value value) { return values.contains(value); };
  for (Operation &op : formula.without_terminator()) {
    if (isKnown(op.getResult(0)) || !llvm::all_of(op.getOperands(), isKnown))
      continue;
    Operation *copy = b.ops.clone(op, values);
    copy->getResult(0).setType(ExprBuilder::broadcastType(copy->getOperands(), b.ops.getF32Type()));
  }
  return llvm::map_to_vector(formula.getTerminator()->getOperands(),
                             [&](Value value) { return values.lookupOrNull(value); });
}

} // namespace gptc::gpt
