// Pins the host's arena, and orders offloading's streams against the device's.
#include "runtime/cuda/CudaOffloader.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/Machine.h"

#include <cassert>
#include <cstdio>
#include <utility>

namespace gptc::cuda {

static Owned<cudaEvent_t, cudaEventDestroy> makeEvent() {
  return createOwned<decltype(makeEvent())>("create an event", cudaEventCreateWithFlags,
                                            cudaEventDisableTiming);
}

CudaOffloader::CudaOffloader(CudaDevice &device) : device(device), fork(makeEvent()) {
  for (Lane &lane : lanes)
    lane.stream = createOwned<decltype(lane.stream)>("create a stream", cudaStreamCreateWithFlags,
                                                     cudaStreamNonBlocking);
}

CudaOffloader::~CudaOffloader() {
  try {
    device.finish();
    // An entry point that failed halfway has not joined its streams.
    for (const Lane &lane : lanes)
      device.waiter.await(lane.stream.get());
  } catch (const RunError &error) {
    std::fprintf(stderr, "warning: the last offloaded work was abandoned: %s\n", error.what());
  }
}

int64_t CudaOffloader::freeBytes() const { return availableMemoryBytes(); }

void *CudaOffloader::allocate(int64_t bytes) {
  const std::string action = concat("pin ", formatBytes(bytes), " of host memory");
  try {
    allocations.push_back(createOwned<Owned<void *, cudaFreeHost>>(action.c_str(), cudaHostAlloc,
                                                                   bytes, cudaHostAllocDefault));
  } catch (const RunError &error) {
    throw RunError(concat(error.what(), "; ", formatBytes(freeBytes()),
                          " is available, but a system may let less be pinned; lower "
                          "'memory.host_budget', or name less in 'memory.offload'"));
  }
  return allocations.back().get();
}

void CudaOffloader::reserve(int64_t launches) {
  started.reserve(launches);
  while (std::cmp_less(ends.size(), launches))
    ends.push_back(makeEvent());
}

void CudaOffloader::begin(const Lane &lane) {
  while (ends.size() <= started.size())
    ends.push_back(makeEvent());
  check(cudaEventRecord(fork.get(), device.stream()), "record an event");
  check(cudaStreamWaitEvent(lane.stream.get(), fork.get(), 0), "start offloaded work");
}

void CudaOffloader::end(Lane &lane) {
  check(cudaEventRecord(ends[started.size()].get(), lane.stream.get()), "record an event");
  started.push_back(&lane);
  lane.last = started.size();
}

void CudaOffloader::await(int64_t number) {
  assert(std::cmp_less_equal(number, started.size()) && "awaited before it was started");
  if (Lane &lane = *started[number - 1]; std::cmp_greater(number, lane.joined))
    join(lane.joined = number);
}

void CudaOffloader::finish() {
  // Counting starts again even if a join fails, as it does in a spoilt capture.
  started.clear();
  std::array<size_t, std::tuple_size_v<decltype(lanes)>> open{};
  for (size_t i = 0; i < lanes.size(); ++i) {
    open[i] = lanes[i].last > lanes[i].joined ? lanes[i].last : 0;
    lanes[i].last = lanes[i].joined = 0;
  }
  for (const size_t number : open)
    if (number)
      join(number);
}

void CudaOffloader::join(size_t number) const {
  check(cudaStreamWaitEvent(device.stream(), ends[number - 1].get(), 0), "wait for offloaded work");
}

} // namespace gptc::cuda
