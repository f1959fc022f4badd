#include "MetricStates.h"

#include "Rewrites.h"
#include "support/contract/KernelShapes.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace gptc {

static std::string stateOf(StringRef metric, const Twine &suffix = "") {
  return (MetricInfo::statePrefix + metric + suffix).str();
}

LogicalResult accumulateMetrics(ModuleOp module, ArrayRef<gpt::MetricOp> metrics) {
  llvm::MapVector<StringRef, SmallVector<gpt::MetricOp>> byName;
  for (gpt::MetricOp metric : metrics)
    byName[metric.getName()].push_back(metric);
  gpt::OriginBuilder builder(module.getContext());
  SmallVector<Attribute> reported;
  for (auto &[name, alike] : byName) {
    const RankedTensorType type = gpt::inF32(alike.front().getValue());
    const bool perTarget = alike.front().getPerTarget();
    const int64_t stride =
        roundUp(type.getNumElements(), bufferAlignment / elementBytes(ElementType::F32));
    declareState(module, gpt::Kind::Counter, stateOf(name, ".sums"),
                 type.clone({std::ssize(alike), stride}));
    for (auto [index, metric] : llvm::enumerate(alike)) {
      if (gpt::inF32(metric.getValue()) != type || metric.getPerTarget() != perTarget)
        return metric.emitOpError()
               << "differs in type or in `per_target` from another \"" << name << "\"; rename one";
      gpt::StateOp sum =
          declareState(module, gpt::Kind::Counter, stateOf(name, "." + Twine(index)), type);
      sum.setWithin(stateOf(name, ".sums"));
      sum.setOffset(index * stride);
      builder.setInsertionPoint(metric);
      builder.setOrigin(gpt::originOf(metric));
      gpt::AccumulateOp::create(builder, metric.getLoc(), sum.getSymName(), metric.getValue());
    }
    reported.push_back(gpt::ReportedAttr::get(module.getContext(), name,
                                              type.getRank() ? type.getDimSize(0) : 0, perTarget));
  }
  for (const gpt::MetricOp metric : metrics)
    metric->erase();
  if (!reported.empty())
    module->setAttr(gpt::metricsAttrName, builder.getArrayAttr(reported));
  return success();
}

void publishMetrics(ModuleOp module, gpt::ExprBuilder &b) {
  auto reported = module->getAttrOfType<ArrayAttr>(gpt::metricsAttrName);
  if (!reported)
    return;
  for (auto metric : reported.getAsRange<gpt::ReportedAttr>()) {
    auto sums = module.lookupSymbol<gpt::StateOp>(stateOf(metric.getName(), ".sums"));
    declareState(module, gpt::Kind::Output, stateOf(metric.getName()), sums.getType());
    b.create<gpt::WriteOp>(stateOf(metric.getName()), b.make<gpt::ReadOp>(sums));
    b.create<gpt::WriteOp>(sums.getSymName(), b.filled(sums.getTensorType(), 0));
  }
}

bool isMetricSum(gpt::StateOp state) {
  return state.getKind() == gpt::Kind::Counter && state.getWithin() &&
         state.getSymName().starts_with(MetricInfo::statePrefix);
}

} // namespace gptc
