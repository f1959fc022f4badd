// The generation of GPU that the emulator stands in for.
#pragma once

#include <cstddef>

namespace gptc::emulator {

struct Gpu {
  /// The default has the least shared memory of any architecture with bf16 tensor cores.
  int sm = 89;
  /// The versions to report, in CUDA's and NCCL's integer encodings. 0 means the headers' version.
  int driverVersion = 0, ncclVersion = 0;

  /// Returns the most shared memory that one block can opt in to.
  size_t sharedBytesLimit() const {
    const size_t kibibytes = sm == 70                ? 96
                             : sm == 75              ? 64
                             : sm == 80              ? 163
                             : sm == 90 || sm == 100 ? 227
                                                     : 99;
    return kibibytes << 10;
  }
};

/// The emulated GPU. A program sets `gpu.sm` to the architecture that it was built for.
inline Gpu gpu;

} // namespace gptc::emulator
