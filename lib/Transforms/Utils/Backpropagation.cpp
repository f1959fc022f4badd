#include "Backpropagation.h"

#include "Rewrites.h"

using namespace mlir;

namespace gptc {

void Backpropagation::addLeaf(Value leaf) {
  leaves.insert(leaf);
  active.insert(leaf);
}

SmallVector<Operation *> Backpropagation::findActiveOps(Operation *first) {
  SmallVector<Operation *> ops;
  for (Operation *op = first; op != end; op = op->getNextNode()) {
    if (llvm::none_of(op->getOperands(), [&](Value value) { return isActive(value); }))
      continue;
    ops.push_back(op);
    active.insert_range(llvm::make_filter_range(op->getResults(), gpt::isFloat));
  }
  return ops;
}

void Backpropagation::contribute(Value value, Value gradient, bool fresh) {
  if (leaves.contains(value))
    return sink(value, gradient, fresh);
  gpt::ExprBuilder b(builder, value.getLoc());
  Value &sum = gradients[value];
  sum = (sum ? b(sum) + b(gradient) : b(gradient)).convert(gpt::typeOf(value).getElementType());
}

LogicalResult Backpropagation::run(ArrayRef<Operation *> ops) {
  return success(llvm::all_of(llvm::reverse(ops),
                              [&](Operation *op) { return succeeded(differentiate(op)); }));
}

/// The decomposition is built in the backward pass, so the op keeps only its operands alive.
LogicalResult Backpropagation::differentiateDecomposition(gpt::Decomposable op,
                                                          ArrayRef<Value> ofResults) {
  Operation *before = end->getPrevNode();
  builder.setOrigin(gpt::Phase::Backward, gpt::originOf(op).getName(),
                    gpt::originOf(op).getLayer());
  const SmallVector<Value> results = decompose(op, builder);
  const SmallVector<Operation *> ops = findActiveOps(before->getNextNode());
  for (auto [result, gradient] : llvm::zip(results, ofResults))
    if (gradient)
      contribute(result, gradient);
  return run(ops);
}

LogicalResult Backpropagation::differentiate(Operation *op) {
  gpt::Gradients local;
  for (Value result : op->getResults())
    local.ofResults.push_back(gradients.lookup(result));
  if (llvm::none_of(local.ofResults, [](Value gradient) { return !!gradient; }))
    return success();
  auto rule = dyn_cast<gpt::Differentiable>(op);
  if (!rule && isa<gpt::Decomposable>(op))
    return differentiateDecomposition(cast<gpt::Decomposable>(op), local.ofResults);
  if (!rule)
    return op->emitOpError("has no gradient, but lies between a parameter and the loss");

  for (Value operand : op->getOperands())
    local.wanted.push_back(isActive(operand));
  local.ofOperands.resize(op->getNumOperands());
  const gpt::OriginAttr origin = gpt::originOf(op);
  builder.setOrigin(gpt::Phase::Backward, (origin.getName() + "_grad").str(), origin.getLayer());
  Operation *before = end->getPrevNode();
  gpt::ExprBuilder b(builder, op->getLoc());
  if (failed(rule.differentiate(b, local)))
    return failure();

  llvm::SmallPtrSet<Operation *, 8> made;
  for (Operation *added = before->getNextNode(); added != end; added = added->getNextNode())
    made.insert(added);
  for (auto [operand, wanted, gradient] :
       llvm::zip(op->getOperands(), local.wanted, local.ofOperands))
    if (wanted && gradient)
      contribute(operand, gradient, made.contains(gradient.getDefiningOp()));
  return success();
}

} // namespace gptc
