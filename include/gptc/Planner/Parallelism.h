// Arranges a job's ranks.
#pragma once

#include "support/config/Config.h"
#include "support/contract/Manifest.h"

namespace gptc {

/// The meshes that `parallel.tensor` allows, by increasing tensor size. If no mesh divides both the
/// layer sizes and the batch, throws an `InputError` that suggests the nearest values that work.
std::vector<Mesh> possibleMeshes(const Config &config);

/// `parallel.keep_whole`, in elements.
int64_t largestWholeParameter(const Config &config);

/// Lines for the banner and the plan; none for one device. `parallel.zero` must be settled.
std::vector<std::string> describeParallelism(const Config &config, const Mesh &mesh,
                                             const Manifest &manifest);

} // namespace gptc
