// Arranges a job's ranks.
#pragma once

#include "support/config/Config.h"
#include "support/contract/Manifest.h"

namespace gptc {

/// Those that `parallel.tensor` allows, from the smallest tensor size up. Throws `InputError`, with
/// the nearest values that work, if in none can the ranks share the layers and the batch.
std::vector<Mesh> possibleMeshes(const Config &config);

/// `parallel.keep_whole`, in elements.
int64_t largestWholeParameter(const Config &config);

/// Lines for the banner and the plan; none for one device. `parallel.zero` must be settled.
std::vector<std::string> describeParallelism(const Config &config, const Mesh &mesh,
                                             const Manifest &manifest);

} // namespace gptc
