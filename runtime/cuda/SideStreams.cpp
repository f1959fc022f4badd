#include "runtime/cuda/SideStreams.h"

#include <array>
#include <cassert>
#include <utility>

namespace gptc::cuda {

SideStreams::SideStreams(CudaDevice &device, int count, Stream (*makeStream)(),
                         const char *startAction, std::function<void(cudaEvent_t)> join)
    : device(device), startAction(startAction), join(std::move(join)), sides(count) {
  assert(count <= queueCount && "a side stream serves at least one queue");
  for (Side &side : sides)
    side.stream = makeStream();
}

void SideStreams::reserve(int64_t launches) {
  started.reserve(launches);
  while (std::cmp_less(ends.size(), launches))
    ends.push_back(makeEvent());
}

cudaStream_t SideStreams::fork(const Side &side) {
  while (ends.size() <= started.size())
    ends.push_back(makeEvent());
  check(cudaEventRecord(forked.get(), device.stream()), "record an event");
  check(cudaStreamWaitEvent(side.stream.get(), forked.get(), 0), startAction);
  return side.stream.get();
}

void SideStreams::markEnd(Side &side) {
  check(cudaEventRecord(ends[started.size()].get(), side.stream.get()), "record an event");
  side.last = started.size() + 1;
  started.emplace_back(&side, side.last);
}

void SideStreams::await(int64_t number) {
  assert(std::cmp_less_equal(number, started.size()) && "awaited before it was started");
  const auto [side, last] = started[number - 1];
  if (last <= side->joined)
    return;
  side->joined = last;
  join(ends[last - 1].get());
}

void SideStreams::finish() {
  // Reset the launch counts before joining, because a join throws if the capture was invalidated.
  started.clear();
  std::array<size_t, queueCount> open{};
  for (size_t i = 0; i < sides.size(); ++i) {
    open[i] = sides[i].last > sides[i].joined ? sides[i].last : 0;
    sides[i].last = sides[i].joined = 0;
  }
  for (const size_t number : open)
    if (number)
      join(ends[number - 1].get());
}

void SideStreams::drain() const {
  device.finish();
  for (const Side &side : sides)
    device.waiter.await(side.stream.get());
}

} // namespace gptc::cuda
