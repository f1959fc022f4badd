// What every generated CUDA program includes. For each library kernel NAME that it uses, it also
// includes NAMEKernels.h.
#pragma once

#include "runtime/cuda/OpenGpu.h"
#include "runtime/cuda/Placement.h"
#include "runtime/cuda/Rows.h"
#include "runtime/cuda/Transfer.h"
#include "runtime/cuda/TrialKernels.h"

namespace gptc::cuda {

inline std::unique_ptr<Device> makeDevice(int localRank = 0) {
  emulateSm(builtSm);
  std::unique_ptr<Device> device = openGpu(localRank, trialKernels());
  // With a fabric (several GPUs), `connectNccl` checks the placement of the whole job instead.
  if (!compiledProgram().fabric)
    checkPlacement(*device, Job::alone());
  return device;
}

} // namespace gptc::cuda
