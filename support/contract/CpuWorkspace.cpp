// Workspace sizes of the CPU kernels.
#include "support/contract/CpuWorkspace.h"

#include "support/contract/CachedAttentionShape.h"
#include "support/contract/EpilogueShape.h"

namespace gptc {

int64_t cpuWorkspaceBytes(const MatmulShape &shape, int threads) {
  return threads * cpu::GemmScratch(shape).floats * elementBytes(ElementType::F32);
}

int64_t cpuWorkspaceBytes(const MatmulShape &shape, const EpilogueShape &epilogue,
                          int64_t recordFloats, int threads) {
  return CpuEpilogueWorkspace(epilogue, shape.m, recordFloats).bytes +
         threads * cpu::GemmScratch(shape, epilogue.parts).floats * elementBytes(ElementType::F32);
}

int64_t cpuWorkspaceBytes(const AttentionShape &shape, int64_t, int threads) {
  return threads * cpu::attentionScratchBytes(shape);
}

int64_t cpuWorkspaceBytes(const CachedAttentionShape &shape, int threads) {
  const int64_t tiles = cpu::attentionTileBytes(shape.headSize, /*backward=*/false);
  return shape.resultBytes() + (shape.queries == 1 ? 0 : threads * tiles);
}

} // namespace gptc
