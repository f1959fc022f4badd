// Allocates the pinned host arena, and synchronises the offload streams with the compute stream.
#include "runtime/cuda/CudaOffloader.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Machine.h"

#include <cstdio>

namespace gptc::cuda {

static SideStreams::Stream makePlainStream() {
  return createOwned<SideStreams::Stream>("create a stream", cudaStreamCreateWithFlags,
                                          cudaStreamNonBlocking);
}

CudaOffloader::CudaOffloader(CudaDevice &device)
    : streams(device, queueCount - collectiveQueues, makePlainStream, "start offloaded work",
              [&device](cudaEvent_t end) {
                check(cudaStreamWaitEvent(device.stream(), end, 0), "wait for offloaded work");
              }) {}

CudaOffloader::~CudaOffloader() {
  try {
    streams.drain();
  } catch (const RunError &error) {
    printTo(stderr, "warning: the last offloaded work was abandoned: {}\n", error.what());
  }
}

int64_t CudaOffloader::freeBytes() const { return availableMemoryBytes(); }

void *CudaOffloader::allocate(int64_t bytes) {
  const std::string action = strFormat("pin {} of host memory", formatBytes(bytes));
  try {
    allocations.push_back(createOwned<Owned<void *, cudaFreeHost>>(action.c_str(), cudaHostAlloc,
                                                                   bytes, cudaHostAllocDefault));
  } catch (const RunError &error) {
    throw RunError(strFormat("{}; {} is available, but a system may let less be pinned; lower "
                             "'memory.host_budget', or name less in 'memory.offload'",
                             error.what(), formatBytes(freeBytes())));
  }
  return allocations.back().get();
}

} // namespace gptc::cuda
