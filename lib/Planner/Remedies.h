// What would make a run fit that does not.
#pragma once

#include "gptc/Planner/Plan.h"

namespace gptc {

/// Each is some `--set` options under which a search has found a plan that fits. Those that change
/// only a choice come first, then more hardware, and last what changes the training.
std::vector<std::string> findRemedies(const Config &requested, const Plan &closest);

} // namespace gptc
