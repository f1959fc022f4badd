// Fills in every `auto` with the fastest strategy that fits.
#pragma once

#include "gptc/Planner/Lowering.h"

namespace gptc {

struct Found {
  Lowered chosen; ///< If nothing fits, what came closest.
  std::vector<StrategyCost> runnersUp;
};

/// Throws `InputError`.
Found searchFastest(const Lowering &lowering);

/// The first strategy that turns out to fit, which is far quicker to find.
std::optional<StrategyCost> searchAnyFit(const Lowering &lowering);

} // namespace gptc
