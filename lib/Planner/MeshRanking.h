// Picks the few meshes that are worth compiling, from the hundreds that five axes allow.
#pragma once

#include "gptc/Planner/Lowering.h"

namespace gptc {

// In both lists, the mesh that needs least memory is the last.

/// Those of data and tensor parallelism. If the batch allows none, the most promising of the
/// others.
std::vector<Mesh> firstMeshes(const Lowering &lowering);

/// Those with a context, expert or pipeline axis that promise to be faster than the first ones. If
/// `nothingFits` among those, also the one that needs least memory.
std::vector<Mesh> furtherMeshes(const Lowering &lowering, bool nothingFits);

} // namespace gptc
