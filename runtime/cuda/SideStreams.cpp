#include "runtime/cuda/SideStreams.h"

#include <array>
#include <cassert>
#include <utility>

namespace gptc::cuda {

SideStreams::SideStreams(CudaDevice &device, int count, Stream (*makeStream)(),
                         const char *startAction, std::function<void(cudaEvent_t)> join)
    : device(device), startAction(startAction), join(std::move(join)), lanes(count) {
  assert(count <= queueCount && "a lane serves at least one queue");
  for (Lane &lane : lanes)
    lane.stream = makeStream();
}

void SideStreams::reserve(int64_t launches) {
  started.reserve(launches);
  while (std::cmp_less(ends.size(), launches))
    ends.push_back(makeEvent());
}

cudaStream_t SideStreams::fork(const Lane &lane) {
  while (ends.size() <= started.size())
    ends.push_back(makeEvent());
  check(cudaEventRecord(forked.get(), device.stream()), "record an event");
  check(cudaStreamWaitEvent(lane.stream.get(), forked.get(), 0), startAction);
  return lane.stream.get();
}

void SideStreams::markEnd(Lane &lane) {
  check(cudaEventRecord(ends[started.size()].get(), lane.stream.get()), "record an event");
  lane.last = started.size() + 1;
  started.emplace_back(&lane, lane.last);
}

void SideStreams::await(int64_t number) {
  assert(std::cmp_less_equal(number, started.size()) && "awaited before it was started");
  const auto [lane, last] = started[number - 1];
  if (last <= lane->joined)
    return;
  lane->joined = last;
  join(ends[last - 1].get());
}

void SideStreams::finish() {
  // Reset the launch counts before joining, because a join throws if the capture was invalidated.
  started.clear();
  std::array<size_t, queueCount> open{};
  for (size_t i = 0; i < lanes.size(); ++i) {
    open[i] = lanes[i].last > lanes[i].joined ? lanes[i].last : 0;
    lanes[i].last = lanes[i].joined = 0;
  }
  for (const size_t number : open)
    if (number)
      join(ends[number - 1].get());
}

void SideStreams::drain() const {
  device.finish();
  for (const Lane &lane : lanes)
    device.waiter.await(lane.stream.get());
}

} // namespace gptc::cuda
