#include "CountedTargets.h"

#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

/// The ops that `value` depends on, in order.
static SmallVector<Operation *> producersOf(Value value) {
  const auto isResult = [](Value each) { return isa<OpResult>(each); };
  return isResult(value) ? withSources(value.getDefiningOp(), isResult)
                         : SmallVector<Operation *>();
}

FailureOr<SmallVector<Value>> findOwnTargets(func::FuncOp forward) {
  llvm::SmallSetVector<Value, 2> own;
  const SmallVector<Operation *> producers =
      producersOf(forward.front().getTerminator()->getOperand(0));
  for (Operation *op : llvm::reverse(producers)) {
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
    for (Operation *op : producersOf(targets))
      if (isa<gpt::ReadOp, gpt::DropoutOp>(op))
        return op->emitError("the loss's targets depend on this, but a step counts them before it "
                             "begins; make them from the tokens, the targets and constants alone");
  return SmallVector<Value>(own.getArrayRef());
}

} // namespace gptc
