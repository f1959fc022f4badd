#include "Workload.h"

#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace gptc {

/// Two for a multiply-add, and the backward pass does twice the forward's.
static constexpr double flopsPerProduct = 6;

/// For one sequence.
template <typename Sizes>
static double product(const Sizes &sizes) {
  double result = 1;
  for (const int64_t size : sizes)
    if (!ShapedType::isDynamic(size))
      result *= static_cast<double>(size);
  return result;
}

Workload measureWorkload(ModuleOp module) {
  auto forward = module.lookupSymbol<func::FuncOp>(gpt::forwardName);
  Workload workload;
  DenseSet<StringRef> multiplied;
  forward.walk([&](Operation *op) {
    if (auto read = dyn_cast<gpt::ReadOp>(op))
      if (!llvm::all_of(op->getUsers(), llvm::IsaPred<gpt::EmbeddingOp>))
        multiplied.insert(read.getState());
    if (auto ruled = dyn_cast<gpt::HasDimensionRule>(op)) {
      const gpt::DimensionRule rule = *ruled.getDimensionRule();
      auto repeat = op->getParentOfType<gpt::RepeatOp>();
      workload.attentionFlops +=
          flopsPerProduct * static_cast<double>(rule.activationProducts) *
          static_cast<double>(repeat ? repeat.getCount() : 1) *
          product(llvm::map_range(rule.factors, [](gpt::Factor factor) { return factor.size; }));
    }
  });
  workload.attentionFlops /= product(gpt::shapeOf(forward.getArgument(0)));

  for (auto state : module.getOps<gpt::StateOp>()) {
    if (state.getKind() != gpt::Kind::Parameter)
      continue;
    const double count =
        product(state.getUnpaddedShape()) * static_cast<double>(state.getLayers().value_or(1));
    workload.parameters += count;
    if (multiplied.contains(state.getSymName()))
      workload.parameterFlops += flopsPerProduct * count;
  }
  return workload;
}

} // namespace gptc
