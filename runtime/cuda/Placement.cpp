// Ranks may each see different GPUs under the same ordinals, so GPUs are compared by their UUIDs.
#include "runtime/cuda/Placement.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

namespace gptc::cuda {
namespace {

using Uuid = std::array<char, sizeof(cudaUUID_t)>;

constexpr const char *remedy = "; start fewer ranks on each machine ('target.devices', "
                               "'target.devices_per_node'), or widen CUDA_VISIBLE_DEVICES";

Uuid uuidOf(const cudaDeviceProp &gpu) { return std::to_array(gpu.uuid.bytes); }

/// All-gathers one value per rank.
template <typename Value>
std::vector<Value> gather(const Value &own, Job &job) {
  std::vector<Value> all(job.size(), own);
  job.collect(own, [&](int rank, const Value &value) { all[rank] = value; });
  job.broadcast(all.data(), job.size() * sizeof(Value));
  return all;
}

void warnOfIdleGpus(const std::vector<Uuid> &taken) {
  const int visible = countVisibleGpus();
  int idle = 0;
  for (int ordinal = 0; ordinal < visible; ++ordinal) {
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, ordinal), "read a GPU's properties");
    idle += std::ranges::count(taken, uuidOf(gpu)) == 0;
  }
  static bool warned = false;
  if (idle > 0 && !std::exchange(warned, true))
    printTo(stderr,
            "warning: {} of this machine's {} GPUs {} idle; raise 'target.devices', or narrow "
            "CUDA_VISIBLE_DEVICES\n",
            idle, visible, idle == 1 ? "is" : "are");
}

} // namespace

int countVisibleGpus() {
  int visible = 0;
  check(cudaGetDeviceCount(&visible), "count the GPUs");
  return visible;
}

int chooseGpu(int localRank, int visible) {
  // A launcher may expose only one GPU to each rank. `checkPlacement` detects if ranks share it.
  if (visible == 1)
    return 0;
  if (localRank >= visible)
    throw RunError(
        strFormat("too few GPUs: this machine has at least {} ranks, but {} visible GPUs{}",
                  localRank + 1, visible, remedy));
  return localRank;
}

void checkPlacement(Device &device, Job &job) {
  const std::vector<Uuid> taken = gather(uuidOf(CudaDevice::from(device).properties()), job);
  for (int rank = 1; rank < job.size(); ++rank)
    if (const auto first = std::ranges::find(taken, taken[rank]) - taken.begin(); first < rank)
      throw RunError(
          strFormat("too few GPUs: ranks {} and {} would share one{}", first, rank, remedy));
  const std::vector<char> isolated = gather<char>(job.localRank() >= countVisibleGpus(), job);
  if (job.rank() != 0)
    return;
  warnOfIdleGpus(taken);
  if (std::ranges::count(isolated, 1) > 0)
    std::fputs("warning: ranks on one machine cannot see each other's GPUs, so NCCL may be slow or"
               " fail with \"invalid device ordinal\"; under srun, ask for --gpus-per-node instead"
               " of --gpus-per-task or --gpu-bind\n",
               stderr);
}

} // namespace gptc::cuda
