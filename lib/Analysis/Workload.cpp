#include "gptc/Analysis/Workload.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace gptc {

static double product(ArrayRef<int64_t> sizes) {
  double result = 1;
  for (const int64_t size : sizes)
    result *= static_cast<double>(size);
  return result;
}

Workload measureWorkload(ModuleOp module) {
  Workload workload;
  DenseMap<StringRef, gpt::StateOp> parameters;
  for (auto state : module.getOps<gpt::StateOp>()) {
    parameters[state.getSymName()] = state;
    const double count = state.getBuffer() ? 0 : product(state.getUnpaddedShape());
    workload.parameters += count;
    workload.frozenParameters += state.getFrozen() ? count : 0;
    workload.quantizedParameters += state.getQuantized() ? count : 0;
  }

  auto forward = module.lookupSymbol<func::FuncOp>(gpt::forwardName);
  const auto tokens = static_cast<double>(gpt::shapeOf(forward.getArgument(0)).back());
  DenseSet<Value> trained; // What needs a gradient.
  DenseSet<int64_t> trainedLayers;
  for (Operation &op : forward.getOps()) {
    const int64_t layer = gpt::originOf(&op).getLayer();
    workload.layers = std::max(workload.layers, layer + 1);
    auto read = dyn_cast<gpt::ReadOp>(op);
    const auto needs = [&](Value value) { return trained.contains(value); };
    const bool backward =
        read ? parameters[read.getState()].isTrained() : llvm::any_of(op.getOperands(), needs);
    if (backward)
      trained.insert_range(llvm::make_filter_range(op.getResults(), gpt::isFloat));
    if (backward && layer >= 0)
      trainedLayers.insert(layer);
    if (auto grouped = dyn_cast<gpt::GroupedLinearOp>(op)) {
      workload.expertParameters += product(gpt::shapeOf(grouped.getWeight()));
      workload.experts = std::gcd(workload.experts, gpt::shapeOf(grouped.getCounts()).front());
      workload.choices = std::max(workload.choices, gpt::shapeOf(grouped.getInput())[2]);
    }
    auto ruled = dyn_cast<gpt::HasDimensionRule>(op);
    if (!ruled || isa<gpt::EmbeddingOp>(op))
      continue;

    // A multiply-add is 2 FLOPs forward, plus 2 for each operand that needs a gradient.
    const gpt::DimensionRule rule = *ruled.getDimensionRule();
    const double points = rule.countPoints() / tokens;
    const double attention =
        (backward ? 6 : 2) * static_cast<double>(rule.activationProducts) * points;
    workload.attentionFlops += attention * rule.unmaskedShare;
    workload.fullAttentionFlops += attention;
    const bool projects = op.hasTrait<gpt::MatmulLike>() && !rule.activationProducts;
    for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
      const double flops = 2 + 2 * needs(op.getOperand(0)) + 2 * needs(operand);
      if (projects && index == 1)
        workload.parameterFlops += flops * points;
      else if (auto source = operand.getDefiningOp<gpt::ReadOp>();
               source && !parameters[source.getState()].getBuffer())
        workload.parameterFlops += flops * product(gpt::shapeOf(operand)) *
                                   (projects ? points : 1) /
                                   (projects ? product(gpt::shapeOf(op.getOperand(1))) : 1);
    }
  }
  workload.trainedLayers = trainedLayers.size();
  return workload;
}

} // namespace gptc
