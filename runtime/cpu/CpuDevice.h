// Host memory and a team of threads, as a `Device`. Work runs at once: there is no queue.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cpu/Limits.h"

namespace gptc::cpu {

/// The arithmetic that the generated source was compiled for.
struct CompiledUnits {
  int lanes;
  PeakLoop fp32, bf16; ///< `bf16` is null in an fp32 program.
  bool amx;
};

/// Uses `threads` threads, or as many as the machine allows if that is fewer.
std::unique_ptr<Device> makeDevice(int threads, const CompiledUnits &units);

/// The threads of a device that `makeDevice` made.
Threads &threadsOf(Device &device);

} // namespace gptc::cpu
