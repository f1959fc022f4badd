// Workspace sizes of the CPU kernels.
#include "support/contract/CpuWorkspace.h"

namespace gptc {

int64_t cpuWorkspaceBytes(const MatmulShape &shape, int threads) {
  return threads * cpu::gemmScratchFloats(shape) * elementBytes(ElementType::F32);
}

int64_t cpuWorkspaceBytes(const AttentionShape &shape, int64_t, int threads) {
  return threads * cpu::attentionScratchBytes(shape.headSize, shape.backward);
}

} // namespace gptc
