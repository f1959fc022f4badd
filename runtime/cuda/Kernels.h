// The one header that a generated CUDA program includes.
#pragma once

#include "runtime/cuda/FlashKernels.h"
#include "runtime/cuda/GroupedMatmulKernels.h"
#include "runtime/cuda/GroupedSumKernels.h"
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/cuda/OpenGpu.h"
#include "runtime/cuda/Placement.h"
#include "runtime/cuda/Rows.h"
#include "runtime/cuda/ScatterKernels.h"
#include "runtime/cuda/SortKernels.h"
#include "runtime/cuda/Transfer.h"
#include "runtime/cuda/TrialKernels.h"

namespace gptc::cuda {

inline std::unique_ptr<Device> makeDevice(int localRank = 0) {
  emulateSm(builtSm);
  std::unique_ptr<Device> device = openGpu(localRank, trialKernels());
  // A fabric does this when it connects, for the whole job.
  if (!compiledProgram().fabric)
    checkPlacement(*device, Job::alone());
  return device;
}

} // namespace gptc::cuda
