#include "StrategyEvaluator.h"

#include "gptc/Transforms/Optimizers.h"
#include "support/contract/CudaOverheads.h"

#include <cmath>

namespace gptc {

/// The two depths to extrapolate from: deep enough for prefetching and buckets to be in steady
/// state.
static constexpr int64_t shallow = 4, deeper = 6;

StrategyCost StrategyEvaluator::extrapolate(const Strategy &strategy) {
  const int64_t layers = lowering.layers();
  const auto at = [&](int64_t depth, int64_t recomputeLayers = 0) {
    Strategy scaled = strategy;
    scaled.recomputeLayers = recomputeLayers;
    scaled.recomputeBytes = strategy.recomputeBytes / layers * depth;
    if (!atDepth.contains({scaled, depth}))
      atDepth[{scaled, depth}] = lowering.lower(scaled, depth).cost();
    return atDepth[{scaled, depth}];
  };
  const StrategyCost low = at(shallow), high = at(deeper);
  const int64_t redone = std::min(strategy.recomputeLayers, mostRecomputedLayers(layers));
  const StrategyCost withOne = redone ? at(deeper, 1) : high;
  const auto extend = [&](auto StrategyCost::*member) {
    const auto growth = std::max(high.*member, low.*member) - low.*member;
    return high.*member + growth / (deeper - shallow) * (layers - deeper) +
           (withOne.*member - high.*member) * redone;
  };
  return {strategy, extend(&StrategyCost::deviceBytes), extend(&StrategyCost::hostBytes),
          extend(&StrategyCost::seconds)};
}

StrategyCost StrategyEvaluator::evaluate(const Strategy &strategy) {
  if (!exact.contains(strategy) && lowering.layers() <= shallow + deeper)
    exact[strategy] = lowering.lower(strategy, std::max<int64_t>(1, lowering.layers())).cost();
  if (exact.contains(strategy))
    return exact[strategy];
  if (!extrapolated.contains(strategy))
    extrapolated[strategy] = extrapolate(strategy);
  StrategyCost cost = extrapolated[strategy];
  cost.deviceBytes += deviceError;
  cost.hostBytes += strategy.offload.any() ? hostError : 0;
  return cost;
}

Lowered StrategyEvaluator::compile(const Strategy &strategy) {
  Lowered lowered = lowering.lower(strategy);
  const StrategyCost actual = exact[strategy] = lowered.cost();
  if (const auto guess = extrapolated.find(strategy);
      guess != extrapolated.end() && !fits(actual)) {
    deviceError = std::max(deviceError, actual.deviceBytes - guess->second.deviceBytes);
    hostError = std::max(hostError, actual.hostBytes - guess->second.hostBytes);
  }
  return lowered;
}

StrategyCost StrategyEvaluator::evaluateState(const Strategy &strategy) const {
  const Mesh mesh = lowering.target.withTensor(strategy.tensor).mesh;
  const bool half = lowering.target.precision != ElementType::F32;
  const bool trains = lowering.config[keys::compiler::backward];
  const Offloads offload = strategy.offload;
  StrategyCost cost{strategy, 0, lowering.target.backend() == Backend::Cuda ? cudaUploadBytes : 0};
  const double all = lowering.workload.parameters;
  const double trained = all - lowering.workload.frozenParameters;
  const auto add = [&](double bytes, int shardedFrom, bool host) {
    constexpr double most = 0x1p59;
    bytes /= mesh.tensor;
    (host ? cost.hostBytes : cost.deviceBytes) +=
        std::llround(std::min(most, strategy.zero >= shardedFrom ? bytes / mesh.data : bytes));
  };
  const double quantized = lowering.workload.quantizedParameters;
  add((half ? 2 : 4) * (all - quantized) + quantized / 2, 3, offload.parameters);
  add(half ? 4 * trained : 0, 1, trains ? offload.optimizer : offload.parameters);
  add(trains ? 4 * trained : 0, 2, offload.optimizer && strategy.zero >= 2);
  const auto slots = std::ssize(findOptimizer(lowering.config[keys::optimizer::kind])->slots);
  add(trains ? 4 * trained * static_cast<double>(slots) : 0, 1, offload.optimizer);
  return cost;
}

int64_t StrategyEvaluator::deviceExcess(const StrategyCost &cost) const {
  return cost.deviceBytes -
         lowering.target.withTensor(cost.strategy.tensor).budget.value_or(INT64_MAX);
}

int64_t StrategyEvaluator::hostExcess(const StrategyCost &cost) const {
  return cost.hostBytes - lowering.target.hostBudget.value_or(INT64_MAX);
}

} // namespace gptc
