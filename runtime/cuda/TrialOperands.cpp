// Launches the trial's two kernels.
#include "runtime/cuda/TrialOperands.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/contract/KernelShapes.h"

#include <cmath>

namespace gptc::cuda {
namespace {

constexpr int64_t maxChecksumBlocks = 1024, minPerBlock = 8 * TrialArguments::threads;

/// Launches `entry` over every element of `matrix`, and returns the number of blocks.
int64_t launchOver(const CudaDevice &device, KernelEntry<TrialArguments> entry,
                   const TrialMatrix &matrix, uint64_t seed, Checksum *checksums) {
  const int64_t elements = matrix.rows * matrix.columns;
  const int64_t perBlock = std::max(minPerBlock, ceilDiv(elements, maxChecksumBlocks));
  const int64_t blocks = ceilDiv(elements, perBlock);
  device.launch(entry, {blocks, TrialArguments::threads}, {matrix, perBlock, seed, checksums});
  return blocks;
}

} // namespace

void setOperands(Trial &trial, CudaDevice &device, std::vector<TrialMatrix> inputs,
                 const std::vector<TrialMatrix> &outputs, const Call &call,
                 int64_t workspaceBytes) {
  std::vector<TrialMatrix> filled = std::move(inputs);
  filled.insert(filled.end(), outputs.begin(), outputs.end());
  if (const int64_t floats = workspaceBytes / elementBytes(ElementType::F32))
    filled.push_back({call.workspace, 1, floats, floats, ElementType::F32, NAN});
  trial.fillOperands = [&device, filled] {
    for (size_t i = 0; i < filled.size(); ++i)
      launchOver(device, device.trialKernels.fill, filled[i], i, nullptr);
  };
  trial.readChecksums = [&device, outputs] {
    const auto memory = createOwned<Owned<void *, cudaFree>>(
        "allocate a trial's checksums", cudaMalloc,
        maxChecksumBlocks * TrialArguments::threads * sizeof(Checksum));
    std::vector<std::vector<Checksum>> all;
    for (const TrialMatrix &output : outputs) {
      const int64_t blocks = launchOver(device, device.trialKernels.checksum, output, UINT32_MAX,
                                        static_cast<Checksum *>(memory.get()));
      std::vector<Checksum> &sums = all.emplace_back(blocks * TrialArguments::threads);
      device.download(sums.data(), memory.get(), std::ssize(sums) * int64_t{sizeof(Checksum)});
    }
    return all;
  };
}

} // namespace gptc::cuda
