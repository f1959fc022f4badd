// Workspace sizes of the CPU kernels: a fixed scratch area for each thread.
#include "support/CpuWorkspace.h"

namespace gptc {

int64_t cpuWorkspaceBytes(const MatmulShape &, int threads) {
  return threads * cpu::matmulScratchBytes;
}

int64_t cpuWorkspaceBytes(const AttentionShape &shape, int64_t, int threads) {
  return threads * cpu::attentionScratchBytes(shape.headSize, shape.backward);
}

} // namespace gptc
