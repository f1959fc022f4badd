// Ranks may each see different GPUs under the same ordinals, so GPUs are compared by their UUIDs.
#include "runtime/cuda/Placement.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/Error.h"
#include "support/Format.h"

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

std::vector<Uuid> gatherUuids(const cudaDeviceProp &own, Job &job) {
  std::vector<Uuid> uuids(job.size(), uuidOf(own));
  if (job.rank() == 0)
    for (int rank = 1; rank < job.size(); ++rank)
      job.receive(rank, uuids[rank].data(), sizeof(Uuid));
  else
    job.sendToFirst(uuids[0].data(), sizeof(Uuid));
  job.broadcast(uuids.data(), job.size() * sizeof(Uuid));
  return uuids;
}

void warnOfIdleGpus(const std::vector<Uuid> &taken) {
  int visible = 0, idle = 0;
  check(cudaGetDeviceCount(&visible), "count the GPUs");
  for (int ordinal = 0; ordinal < visible; ++ordinal) {
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, ordinal), "read a GPU's properties");
    idle += std::ranges::count(taken, uuidOf(gpu)) == 0;
  }
  static bool warned = false;
  if (idle > 0 && !std::exchange(warned, true))
    std::fprintf(stderr,
                 "warning: %d of this machine's %d GPUs %s idle; raise 'target.devices', or narrow "
                 "CUDA_VISIBLE_DEVICES\n",
                 idle, visible, idle == 1 ? "is" : "are");
}

} // namespace

int chooseGpu(int localRank, int visible) {
  // A launcher may show each rank only its own. If it is everyone's, `checkPlacement` finds out.
  if (visible == 1)
    return 0;
  if (localRank >= visible)
    throw RunError(concat("too few GPUs: this machine has at least ", localRank + 1, " ranks, but ",
                          visible, " visible GPUs", remedy));
  return localRank;
}

void checkPlacement(Device &device, Job &job) {
  const std::vector<Uuid> taken = gatherUuids(CudaDevice::from(device).properties(), job);
  for (int rank = 1; rank < job.size(); ++rank)
    if (const auto first = std::ranges::find(taken, taken[rank]) - taken.begin(); first < rank)
      throw RunError(
          concat("too few GPUs: ranks ", first, " and ", rank, " would share one", remedy));
  if (job.rank() == 0)
    warnOfIdleGpus(taken);
}

} // namespace gptc::cuda
