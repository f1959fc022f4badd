#include "StrategyEvaluator.h"

#include "gptc/Transforms/Optimizers.h"
#include "support/contract/CudaOverheads.h"

#include <cmath>

namespace gptc {

/// A model of this many layers is deep enough for prefetching and buckets to be in steady state.
static constexpr int64_t shallow = 4;
/// The layers that are added to it to measure what one layer costs.
static constexpr int64_t addedLayers = 2;

/// Keeps the last `counts[kind]` layers of each kind.
static LayerPattern lastLayers(const LayerPattern &all, std::map<int64_t, int64_t> counts) {
  LayerPattern kept;
  for (const int64_t kind : llvm::reverse(all))
    if (counts[kind]-- > 0)
      kept.push_back(kind);
  std::ranges::reverse(kept);
  return kept;
}

StrategyEvaluator::StrategyEvaluator(const Lowering &lowering) : lowering(lowering) {
  const LayerPattern &all = lowering.layerKinds;
  std::map<int64_t, int64_t> counts;
  for (const int64_t kind : all)
    ++counts[kind];
  std::map<int64_t, int64_t> few = counts;
  for (auto &[kind, count] : few)
    if (const int64_t share = ceilDiv(shallow, std::ssize(counts)); count >= share + addedLayers)
      count = share;
  base = lastLayers(all, few);
  size_t compiled = base.size();
  for (const auto &[kind, count] : counts) {
    if (count == few[kind])
      continue;
    std::map<int64_t, int64_t> more = few;
    more[kind] += addedLayers;
    deepenings.push_back({lastLayers(all, more), count - few[kind]});
    compiled += deepenings.back().layers.size();
  }
  if (compiled >= all.size())
    deepenings.clear();
}

StrategyCost StrategyEvaluator::extrapolate(const Strategy &strategy) {
  const int64_t depth = std::ssize(lowering.layerKinds);
  const auto at = [&](const LayerPattern &layers, int64_t recomputeLayers = 0) {
    Strategy scaled = strategy;
    scaled.recomputeLayers = recomputeLayers;
    scaled.recomputeBytes = strategy.recomputeBytes / depth * std::ssize(layers);
    if (!ofShallower.contains({scaled, layers}))
      ofShallower[{scaled, layers}] = lowering.costOf(scaled, layers);
    return ofShallower[{scaled, layers}];
  };
  const LayerPattern &main = llvm::max_element(deepenings, [](const auto &left, const auto &right) {
                               return left.missing < right.missing;
                             })->layers;
  const int64_t redone = std::min(strategy.recomputeLayers, mostRecomputedLayers(depth));
  const auto extend = [&](auto StrategyCost::*member) {
    auto total = at(main).*member;
    if (redone)
      total += (at(main, 1).*member - at(main).*member) * redone;
    for (const auto &[layers, missing] : deepenings) {
      const auto growth = std::max(at(layers).*member, at(base).*member) - at(base).*member;
      total += growth / addedLayers * (&layers == &main ? missing - addedLayers : missing);
    }
    return total;
  };
  return {strategy, extend(&StrategyCost::deviceBytes), extend(&StrategyCost::hostBytes),
          extend(&StrategyCost::seconds)};
}

StrategyCost StrategyEvaluator::evaluate(const Strategy &strategy) {
  if (!exact.contains(strategy) && deepenings.empty())
    exact[strategy] = lowering.costOf(strategy);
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
