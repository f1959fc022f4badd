// Estimates a strategy's memory and time, mostly without compiling the whole model.
#pragma once

#include "gptc/Planner/Lowering.h"

#include <map>

namespace gptc {

class StrategyEvaluator {
public:
  explicit StrategyEvaluator(const Lowering &lowering) : lowering(lowering) {}

  /// Exact for a shallow model, and otherwise extrapolated from two small depths.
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
  StrategyCost extrapolate(const Strategy &strategy);

  const Lowering &lowering;
  std::map<Strategy, StrategyCost> exact, extrapolated;
  std::map<std::pair<Strategy, int64_t>, StrategyCost> atDepth; ///< With fewer layers.
  int64_t deviceError = 0, hostError = 0; ///< The most by which an extrapolation was too low.
};

} // namespace gptc
