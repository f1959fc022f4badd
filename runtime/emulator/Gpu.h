// The generation of GPU that the emulator stands in for.
#pragma once

#include <cstddef>

namespace gptc::emulator {

struct Gpu {
  int sm = 89; ///< Of those with bf16 tensor cores, this has the least shared memory.
  /// As CUDA and NCCL number their versions. With 0, they are those of the headers.
  int driverVersion = 0, ncclVersion = 0;

  /// What one block may ask for.
  size_t sharedBytesLimit() const {
    const size_t kibibytes = sm == 70                ? 96
                             : sm == 75              ? 64
                             : sm == 80              ? 163
                             : sm == 90 || sm == 100 ? 227
                                                     : 99;
    return kibibytes << 10;
  }
};

/// A program sets it to the architecture that it was built for.
inline Gpu gpu;

} // namespace gptc::emulator
