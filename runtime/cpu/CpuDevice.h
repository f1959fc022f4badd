// Host memory and a team of threads, as a `Device`. Work runs at once: there is no queue.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cpu/Limits.h"

namespace gptc::cpu {

/// Uses `threads` threads, or as many as the machine allows if that is fewer. `lanes` is the width
/// of the generated code's vectors, for the banner.
std::unique_ptr<Device> makeDevice(int threads, int lanes, FmaLoop fmas);

/// The threads of a device that `makeDevice` made.
Threads &threadsOf(Device &device);

} // namespace gptc::cpu
