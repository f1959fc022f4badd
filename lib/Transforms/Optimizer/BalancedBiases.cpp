// Loads are whole numbers, which f32 adds exactly up to 2²⁴, so no layout changes a bias.
#include "BalancedBiases.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

#include <limits>

using namespace mlir;

namespace gptc {

LogicalResult BalancedBiases::countLoads(func::FuncOp micro) {
  gpt::OriginBuilder builder(micro.getContext());
  for (auto op : llvm::make_early_inc_range(micro.getOps<gpt::BalanceBiasOp>())) {
    if (gpt::StateOp bias = op.getBuffer(); !bias.getFrozen()) {
      const double rate = op.getRate().convertToDouble();
      Balance &balance = byBias[bias];
      if (!balance.loads)
        balance = {declareState(micro->getParentOfType<ModuleOp>(), gpt::Kind::Counter,
                                Twine(states::prefix) + "loads." + bias.getSymName(),
                                bias.getType()),
                   rate};
      if (balance.rate != rate)
        return op.emitOpError() << "has another rate than an earlier one of the same bias";
      builder.setInsertionPoint(op);
      builder.setOrigin(gpt::originOf(op));
      gpt::ExprBuilder b(builder, op.getLoc());
      b.create<gpt::AccumulateOp>(balance.loads.getSymName(),
                                  b(op.getCounts()).convert(builder.getF32Type()));
    }
    op.erase();
  }
  return success();
}

void BalancedBiases::move(gpt::ExprBuilder &b, Value norm, Value count) const {
  using enum gpt::Comparison;
  if (byBias.empty())
    return;
  const gpt::Expr zero = b.constant(0);
  const gpt::Expr proceed = countIfFinite(b, norm, count, zero);
  for (auto [bias, balance] : byBias) {
    const gpt::Expr before = b.make<gpt::ReadOp>(bias), loads = b.make<gpt::ReadOp>(balance.loads);
    // Comparing with the total instead of the mean keeps a tie exact.
    const gpt::Expr total = loads.reduce(gpt::Reduction::Sum);
    const gpt::Expr scaled = loads * static_cast<double>(gpt::shapeOf(loads).back());
    const gpt::Expr raised = before + balance.rate, lowered = before + -balance.rate;
    const gpt::Expr moved =
        b.where(scaled, Less, total, raised, b.where(total, Less, scaled, lowered, before));
    b.create<gpt::WriteOp>(bias.getSymName(), b.where(zero, Less, proceed, moved, before));
    b.create<gpt::WriteOp>(balance.loads.getSymName(), b.filled(gpt::typeOf(loads), 0));
  }
}

} // namespace gptc
