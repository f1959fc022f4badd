#include "gptc/Analysis/SequenceMixing.h"

#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace gptc {

static bool hasBatch(Value value) { return !gpt::typeOf(value).hasStaticShape(); }

DenseSet<Operation *> findTrainedOn(ModuleOp module) {
  auto forward = module.lookupSymbol<func::FuncOp>(gpt::forwardName);
  DenseSet<Operation *> needed{forward.front().getTerminator()->getOperand(0).getDefiningOp()};
  for (Operation &op : llvm::reverse(forward.front())) {
    auto metric = dyn_cast<gpt::MetricOp>(op);
    if (needed.contains(&op) || (metric && !metric.getWeight().isZero()))
      for (const Value operand : op.getOperands())
        needed.insert(operand.getDefiningOp());
  }
  return needed;
}

Operation *findSequenceMixing(ModuleOp module) {
  auto forward = module.lookupSymbol<func::FuncOp>(gpt::forwardName);
  const DenseSet<Operation *> trainedOn = findTrainedOn(module);
  DenseSet<Value> sums;
  for (Operation &op : forward.getOps()) {
    // `gpt.sort_choices` also mixes sequences, but changes no value.
    if (!trainedOn.contains(&op) || isa<gpt::SortChoicesOp>(op))
      continue;
    if (auto balance = dyn_cast<gpt::BalanceLossOp>(op); balance && !balance.getPerSequence())
      return &op;
    const auto summed =
        llvm::filter_to_vector(op.getOperands(), [&](Value each) { return sums.contains(each); });
    // Sums of sums, and their multiples, are still sums over the tokens.
    const bool linear =
        isa<gpt::AddOp, gpt::SubOp>(op)
            ? summed.size() == 2
            : summed.size() == 1 && (isa<gpt::MulOp, gpt::NegOp>(op) || op.hasTrait<gpt::View>() ||
                                     (isa<gpt::DivOp>(op) && summed.front() == op.getOperand(0)));
    if (!summed.empty() && (!linear || llvm::any_of(op.getResults(), hasBatch)))
      return &op;
    for (const Value result : op.getResults())
      if (!summed.empty() || (!hasBatch(result) && llvm::any_of(op.getOperands(), hasBatch)))
        sums.insert(result);
  }
  return nullptr;
}

} // namespace gptc
