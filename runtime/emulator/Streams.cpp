// The queues behind the emulated streams.
#include "runtime/emulator/Streams.h"

#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Shuffler.h"

#include <algorithm>
#include <utility>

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
  if (!capture || capture->stream != stream)
    return find(stream)->push_back({nullptr, std::move(work)});
  if (capture->spoilt)
    throw Fault(*capture->spoilt);
  capture->graph.push_back(std::move(work));
}

void Streams::beginCapture(cudaStream_t stream) {
  find(stream);
  require(!capture, "a capture is already under way");
  capture = {stream, {}, {}};
}

Graph Streams::endCapture(cudaStream_t stream) {
  if (!capture || capture->stream != stream)
    throw Fault(cudaErrorStreamCaptureUnmatched, "no capture began on this stream");
  Capture ended = *std::exchange(capture, std::nullopt);
  if (ended.spoilt)
    throw Fault(*ended.spoilt);
  return std::move(ended.graph);
}

void Streams::forbidInCapture(const char *action) {
  if (!capture)
    return;
  const std::string message = concat(action, " during a graph's capture");
  capture->spoilt.emplace(cudaErrorStreamCaptureInvalidated, message);
  throw Fault(cudaErrorStreamCaptureUnsupported, message);
}

Milestone Streams::record(cudaStream_t stream) {
  forbidInCapture("waiting for a stream or recording an event");
  auto milestone = std::make_shared<bool>(false);
  enqueue(stream, [milestone] { *milestone = true; });
  return milestone;
}

void Streams::holdUntil(cudaStream_t stream, Milestone milestone) {
  forbidInCapture("waiting for an event");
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
  forbidInCapture("waiting for the device");
  const DeviceMemory::Access access;
  while (!reached(milestone) && runOne()) {
  }
}

void Streams::runAll() { runUntil(std::make_shared<bool>(false)); }

} // namespace gptc::emulator
