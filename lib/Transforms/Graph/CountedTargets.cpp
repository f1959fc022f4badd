#include "CountedTargets.h"

#include "gptc/Dialect/Gpt/Ops.h"

using namespace mlir;

namespace gptc {

/// The ops that `value` depends on, from the last to the first.
static SmallVector<Operation *> producersOf(Value value, func::FuncOp forward) {
  DenseSet<Operation *> needed{value.getDefiningOp()};
  SmallVector<Operation *> found;
  for (Operation &op : llvm::reverse(forward.front())) {
    if (!needed.contains(&op))
      continue;
    found.push_back(&op);
    for (const Value operand : op.getOperands())
      needed.insert(operand.getDefiningOp());
  }
  return found;
}

FailureOr<SmallVector<Value>> findOwnTargets(func::FuncOp forward) {
  llvm::SmallSetVector<Value, 2> own;
  for (Operation *op : producersOf(forward.front().getTerminator()->getOperand(0), forward)) {
    auto loss = dyn_cast<gpt::CrossEntropyOp>(op);
    if (!loss)
      continue;
    Value root = loss.getTargets();
    while (auto reshape = root.getDefiningOp<gpt::ReshapeOp>())
      root = reshape.getInput();
    if (root == forward.getArgument(1))
      return SmallVector<Value>();
    own.insert(root);
  }
  for (const Value targets : own)
    for (Operation *op : producersOf(targets, forward))
      if (isa<gpt::ReadOp, gpt::DropoutOp>(op))
        return op->emitError("the loss's targets depend on this, but a step counts them before it "
                             "begins; make them from the tokens, the targets and constants alone");
  return SmallVector<Value>(own.getArrayRef());
}

} // namespace gptc
