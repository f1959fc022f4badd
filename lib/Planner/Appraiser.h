// Says what a strategy would take, mostly without compiling the whole model.
#pragma once

#include "gptc/Planner/Lowering.h"

#include <map>

namespace gptc {

class Appraiser {
public:
  explicit Appraiser(const Lowering &lowering) : lowering(lowering) {}

  /// Exact for a shallow model, and otherwise extrapolated from two small depths.
  Appraisal appraise(const Strategy &strategy);
  /// Compiles in full, and corrects later appraisals by what that shows.
  Lowered compile(const Strategy &strategy);
  /// Counts only the weights, their gradients and their moments, so it is a lower bound.
  Appraisal appraiseState(const Strategy &strategy) const;

  /// By how much each side is over its budget; negative if it has room.
  int64_t deviceExcess(const Appraisal &appraisal) const;
  int64_t hostExcess(const Appraisal &appraisal) const;
  int64_t shortfall(const Appraisal &appraisal) const {
    return std::max<int64_t>(0, deviceExcess(appraisal)) +
           std::max<int64_t>(0, hostExcess(appraisal));
  }
  bool fits(const Appraisal &appraisal) const { return shortfall(appraisal) == 0; }

private:
  Appraisal extrapolate(const Strategy &strategy) const;

  const Lowering &lowering;
  std::map<Strategy, Appraisal> exact, extrapolated;
  int64_t deviceError = 0, hostError = 0; ///< The most by which an extrapolation was too low.
};

} // namespace gptc
