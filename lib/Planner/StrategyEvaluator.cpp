#include "StrategyEvaluator.h"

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

StrategyCost StrategyEvaluator::costOfShallower(const Strategy &strategy,
                                                const LayerPattern &layers,
                                                int64_t recomputeLayers) {
  Strategy scaled = strategy;
  scaled.recomputeLayers = recomputeLayers;
  scaled.recomputeBytes =
      strategy.recomputeBytes / std::ssize(lowering.layerKinds) * std::ssize(layers);
  if (!ofShallower.contains({scaled, layers}))
    ofShallower[{scaled, layers}] = lowering.costOf(scaled, layers);
  return ofShallower[{scaled, layers}];
}

StrategyCost StrategyEvaluator::extrapolateToStages(const Strategy &strategy) {
  const Config &config = lowering.config;
  const int64_t depth = std::ssize(lowering.layerKinds), stages = strategy.mesh.pipeline;
  const int64_t slots = strategy.expectedSlots(config);
  Strategy flat = strategy;
  flat.mesh.pipeline = flat.interleave = 1;
  flat.defers = false;
  flat.recomputeBytes = std::min(strategy.recomputeBytes, INT64_MAX / stages) /
                        std::max<int64_t>(1, slots / strategy.interleave) * stages;
  const StrategyCost whole = extrapolate(flat), few = costOfShallower(flat, base);
  struct Line {
    double perLayer, rest;
  };
  const auto lineOf = [&](const auto &measure) {
    const double perLayer = static_cast<double>(measure(whole) - measure(few)) /
                            static_cast<double>(depth - std::ssize(base));
    return Line{perLayer, std::max(0.0, static_cast<double>(measure(whole)) -
                                            perLayer * static_cast<double>(depth))};
  };

  // The embedding and the head are on different stages. A slot also has the messages, and a layer's
  // weight gradients need about 18 times as much as one of those, of which the tensor ranks
  // gather 4.
  const auto layers = static_cast<double>(ceilDiv(depth, stages));
  const double ends =
      config.has(keys::model::graph) || config[keys::model::tieWordEmbeddings] ? 1 : 0.5;
  const auto chunkLayers = static_cast<double>(ceilDiv(depth, stages * strategy.interleave));
  const int64_t message =
      strategy.microBatch * config[keys::train::seqLen] * config[keys::model::hiddenSize] *
      elementBytes(lowering.target.precision) / strategy.mesh.size(Axes::Context | Axes::Tensor);
  const double deferred =
      strategy.defers ? static_cast<double>((14 + 4 * strategy.mesh.tensor) * message) : 0;
  const auto bytesOn = [&](int64_t StrategyCost::*total, int64_t StrategyCost::*scratch,
                           bool device) {
    const Line state =
        lineOf([&](const StrategyCost &cost) { return cost.*total - cost.*scratch; });
    const Line saved = lineOf(std::mem_fn(scratch));
    const double slot = chunkLayers * std::max(saved.perLayer, device ? deferred : 0) +
                        (device ? 2 * static_cast<double>(message) : 0);
    return std::llround(state.perLayer * layers + state.rest * ends + saved.rest +
                        static_cast<double>(slots) * slot);
  };

  const Line time = lineOf(std::mem_fn(&StrategyCost::seconds));
  const double busy =
      std::max({whole.seconds / static_cast<double>(stages), time.perLayer * layers, time.rest});
  // The pipeline fills and drains at the pace of its longest chunk.
  const double idle = static_cast<double>(stages - 1) * chunkLayers / layers /
                      static_cast<double>(strategy.microBatches(config)) /
                      (strategy.defers ? 2.5 : 1);
  return {strategy, bytesOn(&StrategyCost::deviceBytes, &StrategyCost::deviceScratch, true),
          bytesOn(&StrategyCost::hostBytes, &StrategyCost::hostScratch, false), busy * (1 + idle)};
}

StrategyCost StrategyEvaluator::extrapolate(const Strategy &strategy) {
  if (strategy.mesh.pipeline > 1)
    return extrapolateToStages(strategy);
  const int64_t depth = std::ssize(lowering.layerKinds);
  const auto at = [&](const LayerPattern &layers, int64_t recomputeLayers = 0) {
    return costOfShallower(strategy, layers, recomputeLayers);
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
  return {strategy,
          extend(&StrategyCost::deviceBytes),
          extend(&StrategyCost::hostBytes),
          extend(&StrategyCost::seconds),
          extend(&StrategyCost::deviceScratch),
          extend(&StrategyCost::hostScratch)};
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
  const Mesh mesh = strategy.mesh;
  const bool half = lowering.target.precision != ElementType::F32;
  const bool trains = lowering.config[keys::compiler::backward];
  const Offloads offload = strategy.offload;
  StrategyCost cost{strategy, 0, lowering.target.backend() == Backend::Cuda ? cudaUploadBytes : 0};
  const double all = lowering.workload.parameters;
  const double trained = all - lowering.workload.frozenParameters;
  const auto add = [&](double bytes, int shardedFrom, bool host) {
    constexpr double most = 0x1p59;
    bytes /= mesh.size(Axes::Tensor | Axes::Pipeline);
    const double ofExperts = lowering.workload.expertParameters / all;
    const double share = strategy.zero >= shardedFrom ? 1.0 / mesh.size(Axes::Replicas)
                                                      : 1 - ofExperts + ofExperts / mesh.expert;
    (host ? cost.hostBytes : cost.deviceBytes) += std::llround(std::min(most, bytes * share));
  };
  const double quantized = lowering.workload.quantizedParameters;
  add((half ? 2 : 4) * (all - quantized) + quantized / 2, 3, offload.parameters);
  add(half ? 4 * trained : 0, 1, trains ? offload.optimizer : offload.parameters);
  add(trains ? 4 * trained : 0, 2, offload.optimizer && strategy.zero >= 2);
  add(trains ? 4 * lowering.slotElements() : 0, 1, offload.optimizer);
  return cost;
}

int64_t StrategyEvaluator::deviceExcess(const StrategyCost &cost) const {
  return cost.deviceBytes - lowering.target.withMesh(cost.strategy.mesh).budget.value_or(INT64_MAX);
}

int64_t StrategyEvaluator::hostExcess(const StrategyCost &cost) const {
  return cost.hostBytes - lowering.target.hostBudget.value_or(INT64_MAX);
}

} // namespace gptc
