// Which GPU each rank takes.
#pragma once

#include "runtime/core/Device.h"
#include "runtime/job/Job.h"

namespace gptc::cuda {

/// The ordinal of a machine's rank among the `visible` GPUs. Throws `RunError` if there are too
/// few.
int chooseGpu(int localRank, int visible);

/// Every rank calls this, with the GPU that it took. All throw `RunError` if two took the same.
/// Rank 0 warns if it sees GPUs that none took, or if a machine's ranks see only their own.
void checkPlacement(Device &device, Job &job);

} // namespace gptc::cuda
