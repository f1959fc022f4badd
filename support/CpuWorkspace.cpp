// Workspace sizes of the CPU kernels.
#include "support/CpuWorkspace.h"

namespace gptc {

// oneDNN's sgemm takes no scratch memory from its caller.
int64_t cpuWorkspaceBytes(const MatmulShape &, int) { return 0; }

int64_t cpuWorkspaceBytes(const AttentionShape &shape, int64_t, int threads) {
  return threads * cpu::attentionScratchBytes(shape.headSize, shape.backward);
}

} // namespace gptc
