// Arranges a job's ranks.
#pragma once

#include "support/Config.h"
#include "support/Manifest.h"

namespace gptc {

/// Settles `parallel.tensor`. Throws `InputError`, with the nearest values that work, if the ranks
/// cannot share the layers or the batch.
Mesh resolveMesh(Config &config);

/// `parallel.keep_whole`, in elements.
int64_t largestWholeParameter(const Config &config);

/// Lines for the banner and the plan; none for one device. `parallel.zero` must be settled.
std::vector<std::string> describeParallelism(const Config &config, const Mesh &mesh,
                                             const Manifest &manifest);

} // namespace gptc
