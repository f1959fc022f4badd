// The queues behind the emulated streams.
#include "runtime/emulator/Streams.h"

#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Shuffler.h"

#include <algorithm>

namespace gptc::emulator {
namespace {

bool reached(const Milestone &milestone) { return !milestone || *milestone; }

} // namespace

Streams &Streams::instance() {
  static Streams streams;
  return streams;
}

cudaStream_t Streams::create() { return reinterpret_cast<cudaStream_t>(&queues.emplace_back()); }

void Streams::destroy(cudaStream_t stream) {
  runUntil(record(stream));
  queues.erase(find(stream));
}

std::list<Streams::Queue>::iterator Streams::find(cudaStream_t stream) {
  const auto found = std::ranges::find_if(
      queues, [&](Queue &queue) { return reinterpret_cast<cudaStream_t>(&queue) == stream; });
  if (found == queues.end())
    throw Fault(cudaErrorInvalidResourceHandle,
                stream ? "the stream does not exist"
                       : "the default stream is not ordered with non-blocking ones; name a stream");
  return found;
}

void Streams::enqueue(cudaStream_t stream, std::function<void()> work) {
  find(stream)->push_back({nullptr, std::move(work)});
}

Milestone Streams::record(cudaStream_t stream) {
  auto milestone = std::make_shared<bool>(false);
  enqueue(stream, [milestone] { *milestone = true; });
  return milestone;
}

void Streams::holdUntil(cudaStream_t stream, Milestone milestone) {
  find(stream)->push_back({std::move(milestone), [] {}});
}

bool Streams::runOne() {
  Queue *chosen = nullptr;
  uint32_t candidates = 0;
  for (Queue &queue : queues)
    if (!queue.empty() && reached(queue.front().after) && shuffler().below(++candidates) == 0)
      chosen = &queue;
  if (!chosen || stopped)
    return false;
  const Item item = std::move(chosen->front());
  chosen->pop_front();
  try {
    item.work();
  } catch (const Fault &fault) {
    stopped = fault;
    for (Queue &queue : queues)
      queue.clear();
  }
  return true;
}

void Streams::runUntil(const Milestone &milestone) {
  const DeviceMemory::Access access;
  while (!reached(milestone) && runOne()) {
  }
}

void Streams::runAll() { runUntil(std::make_shared<bool>(false)); }

} // namespace gptc::emulator
