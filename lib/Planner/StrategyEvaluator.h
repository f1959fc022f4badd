// Estimates a strategy's memory and time, mostly without compiling the whole model.
#pragma once

#include "gptc/Planner/Lowering.h"

#include <map>

namespace gptc {

class StrategyEvaluator {
public:
  explicit StrategyEvaluator(const Lowering &lowering);

  /// Exact for a shallow model, and otherwise extrapolated from what a layer of each kind adds to
  /// a shallow one.
  StrategyCost evaluate(const Strategy &strategy);
  /// Compiles the full model, and uses the result to correct later cost estimates.
  Lowered compile(const Strategy &strategy);
  /// A lower bound on memory that counts only the weights, gradients and optimizer slots.
  StrategyCost evaluateState(const Strategy &strategy) const;

  /// Bytes over the device's or the host's budget; negative if there is room.
  int64_t deviceExcess(const StrategyCost &cost) const;
  int64_t hostExcess(const StrategyCost &cost) const;
  int64_t shortfall(const StrategyCost &cost) const {
    return std::max<int64_t>(0, deviceExcess(cost)) + std::max<int64_t>(0, hostExcess(cost));
  }
  bool fits(const StrategyCost &cost) const { return shortfall(cost) == 0; }

private:
  StrategyCost costOfShallower(const Strategy &strategy, const LayerPattern &layers,
                               int64_t recomputeLayers = 0);
  StrategyCost extrapolate(const Strategy &strategy);
  /// From what a layer costs without a pipeline, and what the rest of the model does.
  StrategyCost extrapolateToStages(const Strategy &strategy);

  /// `base` with more layers of one kind.
  struct Deepening {
    LayerPattern layers;
    int64_t missing; ///< The model's layers of that kind that `base` lacks.
  };

  const Lowering &lowering;
  LayerPattern base;
  std::vector<Deepening> deepenings; ///< Empty if it is quicker to compile the whole model.
  std::map<Strategy, StrategyCost> exact, extrapolated;
  std::map<std::pair<Strategy, LayerPattern>, StrategyCost> ofShallower;
  int64_t deviceError = 0, hostError = 0; ///< The most by which an extrapolation was too low.
};

} // namespace gptc
