// Finds changes that would make an over-budget run fit.
#pragma once

#include "gptc/Planner/Plan.h"

namespace gptc {

/// Each remedy is a list of `--set` options under which a search found a plan that fits. Strategy
/// changes come first, then more hardware, and last changes that affect the training.
std::vector<std::string> findRemedies(const Config &requested, const Plan &closest);

} // namespace gptc
