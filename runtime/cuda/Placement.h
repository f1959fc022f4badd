// Which GPU each rank takes.
#pragma once

#include "runtime/core/Device.h"
#include "runtime/job/Job.h"

namespace gptc::cuda {

int countVisibleGpus();
/// Returns the device ordinal for `localRank`. Throws `RunError` if `visible` GPUs are too few.
int chooseGpu(int localRank, int visible);

/// Every rank calls this with its device. All ranks throw `RunError` if two of them share a GPU.
/// Rank 0 warns if it sees unused GPUs, or if the ranks of a machine cannot see each other's GPUs.
void checkPlacement(Device &device, Job &job);

} // namespace gptc::cuda
