// Says what a strategy would take, mostly without compiling the whole model.
#pragma once

#include "gptc/Planner/Lowering.h"

#include <map>

namespace gptc {

class StrategyEvaluator {
public:
  explicit StrategyEvaluator(const Lowering &lowering) : lowering(lowering) {}

  /// Exact for a shallow model, and otherwise extrapolated from two small depths.
  StrategyCost evaluate(const Strategy &strategy);
  /// Compiles in full, and corrects later appraisals by what that shows.
  Lowered compile(const Strategy &strategy);
  /// Counts only the weights, their gradients and their moments, so it is a lower bound.
  StrategyCost evaluateState(const Strategy &strategy) const;

  /// By how much each side is over its budget; negative if it has room.
  int64_t deviceExcess(const StrategyCost &cost) const;
  int64_t hostExcess(const StrategyCost &cost) const;
  int64_t shortfall(const StrategyCost &cost) const {
    return std::max<int64_t>(0, deviceExcess(cost)) + std::max<int64_t>(0, hostExcess(cost));
  }
  bool fits(const StrategyCost &cost) const { return shortfall(cost) == 0; }

private:
  StrategyCost extrapolate(const Strategy &strategy) const;

  const Lowering &lowering;
  std::map<Strategy, StrategyCost> exact, extrapolated;
  int64_t deviceError = 0, hostError = 0; ///< The most by which an extrapolation was too low.
};

} // namespace gptc
