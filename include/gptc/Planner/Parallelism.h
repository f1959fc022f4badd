// Arranges a job's ranks.
#pragma once

#include "support/config/Config.h"
#include "support/contract/Manifest.h"

namespace gptc {

/// The meshes of data and tensor parallelism, with any other axis as the configuration states it,
/// by increasing tensor size. If there is none, these are all of `everyMesh`. If no mesh divides
/// both the model and the batch, throws an `InputError` that suggests the nearest values that work.
std::vector<Mesh> possibleMeshes(const Config &config);
/// Also the meshes in which the context, expert or pipeline axis is the planner's choice.
std::vector<Mesh> everyMesh(const Config &config);

/// The value of a key such as `parallel.tensor`, or 1 if it is `auto`.
int64_t statedOrOne(const Config &config, TypedKey<int64_t> key);

/// The assignments that give a configuration this mesh.
std::vector<std::string> assignmentsFor(const Mesh &mesh);

/// `parallel.keep_whole`, in elements.
int64_t largestWholeParameter(const Config &config);

/// Lines for the banner and the plan; none for one device. `parallel.zero` must be settled.
std::vector<std::string> describeParallelism(const Config &config, const Mesh &mesh,
                                             const Manifest &manifest);

} // namespace gptc
