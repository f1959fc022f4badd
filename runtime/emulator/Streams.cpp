// The queues behind the emulated streams.
#include "runtime/emulator/Streams.h"

#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Shuffler.h"

#include <algorithm>
#include <utility>

namespace gptc::emulator {
namespace {

bool reached(const Milestone &milestone) { return !milestone || *milestone; }

Fault waitsForEver(const Stall &stall) {
  return {cudaErrorLaunchTimeout, "the host would wait for ever: " + stall.reason};
}

} // namespace

Streams &Streams::instance() {
  static Streams streams;
  return streams;
}

cudaStream_t Streams::create() { return reinterpret_cast<cudaStream_t>(&queues.emplace_back()); }

void Streams::destroy(cudaStream_t stream) {
  await(stream);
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

// Queueing.

void Streams::enqueue(cudaStream_t stream, Work work) {
  if (isCapturing(stream))
    capture->add(stream, std::move(work));
  else
    find(stream)->items.push_back({nullptr, std::move(work), nullptr});
}

void Streams::enqueueCollective(cudaStream_t stream, Work work, std::shared_ptr<void> lease) {
  enqueue(stream, std::move(work));
  if (isCapturing(stream))
    capture->keep(std::move(lease));
  else
    find(stream)->hasHadCollectives = true;
}

Mark Streams::record(cudaStream_t stream) {
  if (isCapturing(stream))
    return {nullptr, capture->add(stream, nullptr)};
  Queue &queue = *find(stream);
  queue.items.push_back({nullptr, nullptr, std::make_shared<bool>(false)});
  return {queue.items.back().done, std::nullopt, queue.hasHadCollectives};
}

void Streams::waitEvent(cudaStream_t stream, const Mark &mark) {
  Queue &queue = *find(stream);
  if (mark.captured && capture && capture->includes(*mark.captured))
    return capture->waitEvent(stream, *mark.captured);
  if (isCapturing(stream))
    capture->spoil(cudaErrorStreamCaptureIsolation,
                   "a captured stream waits for an event that was not recorded in its capture");
  refuseCaptured(mark);
  queue.items.push_back({mark.milestone, nullptr, nullptr});
  if (mark.followsCollectives)
    runUntil(mark.milestone);
}

// Graphs.

void Streams::beginCapture(cudaStream_t stream) {
  find(stream);
  require(!capture, "a capture is already under way");
  capture.emplace(stream);
}

Graph Streams::endCapture(cudaStream_t stream) {
  if (!capture || !capture->beganOn(stream))
    throw Fault(cudaErrorStreamCaptureUnmatched, "no capture began on this stream");
  return std::exchange(capture, std::nullopt).value().end();
}

void Streams::forbidInCapture(const char *action) {
  if (capture)
    capture->spoil(cudaErrorStreamCaptureUnsupported,
                   strFormat("{} during a graph's capture", action));
}

void Streams::refuseCaptured(const Mark &mark) {
  if (!mark.captured)
    return;
  const char *message = "the event was last recorded in a capture, so only that graph can use it";
  if (capture)
    capture->spoil(cudaErrorCapturedEvent, message);
  throw Fault(cudaErrorCapturedEvent, message);
}

void Streams::launch(const Graph &graph, cudaStream_t stream) {
  forbidInCapture("launching a graph");
  std::vector<Queue *> branches{&*find(stream)};
  while (branches.size() < graph.branches) {
    branches.push_back(&queues.emplace_back());
    branches.back()->isBranch = true;
  }
  // No extra ordering is needed: each forked branch begins by waiting for the origin branch, and
  // the origin waits for each branch's end.
  std::vector<Milestone> done;
  for (const Graph::Node &node : *graph.nodes) {
    Work work;
    if (node.work)
      work = [nodes = graph.nodes, &node] { node.work(); };
    done.push_back(std::make_shared<bool>(false));
    branches[node.branch]->items.push_back(
        {node.after ? done[*node.after] : nullptr, std::move(work), done.back()});
  }
  if (!graph.leases.empty())
    poll(stream);
}

// Running.

Streams::Queue *Streams::chooseQueue() {
  Queue *chosen = nullptr;
  uint32_t equals = 0;
  for (Queue &queue : queues) {
    if (queue.items.empty() || !reached(queue.items.front().after) ||
        (chosen && queue.precedence < chosen->precedence))
      continue;
    equals = chosen && queue.precedence == chosen->precedence ? equals + 1 : 1;
    if (shuffler().below(equals) == 0)
      chosen = &queue;
  }
  return chosen;
}

void Streams::runFirstOf(Queue &queue) {
  Item &item = queue.items.front();
  try {
    if (item.work) {
      item.work();
      ++ticks;
    }
    if (item.done)
      *item.done = true;
    queue.items.pop_front();
  } catch (const Stall &stall) {
    item.after = stall.until;
    lastStall = stall;
  } catch (const Fault &fault) {
    stopped = fault;
    for (Queue &each : queues)
      each.items.clear();
  }
}

void Streams::runUntil(const Milestone &milestone) {
  // Picking a random queue for each item would keep the queues in step, and hide a missing wait
  // between operations that are far apart. Random precedences instead let one queue usually run as
  // far ahead of another as its dependencies allow.
  for (Queue &queue : queues)
    queue.precedence = shuffler().below(4);
  const DeviceMemory::Access access;
  const PinnedMemory::Access pinnedAccess;
  while (!reached(milestone) && !stopped) {
    Queue *queue = chooseQueue();
    if (!queue)
      break;
    runFirstOf(*queue);
  }
  queues.remove_if([](const Queue &queue) { return queue.isBranch && queue.items.empty(); });
}

// Waiting.

Mark Streams::endOf(cudaStream_t stream) {
  forbidInCapture("waiting for a stream");
  return find(stream)->items.empty() ? Mark() : record(stream);
}

bool Streams::poll(const Mark &mark) {
  refuseCaptured(mark);
  forbidInCapture("waiting for the device");
  if (reached(mark.milestone))
    return true;
  runUntil(mark.milestone);
  return false;
}

bool Streams::poll(cudaStream_t stream) { return poll(endOf(stream)); }

void Streams::await(const Mark &mark) {
  poll(mark);
  if (!reached(mark.milestone) && !stopped)
    throw waitsForEver(lastStall);
}

void Streams::refuseIfStalled() const {
  if (!reached(lastStall.until))
    throw waitsForEver(lastStall);
}

void Streams::await(cudaStream_t stream) { await(endOf(stream)); }

void Streams::awaitAll() {
  forbidInCapture("waiting for the device");
  // Graph branches can be skipped, because they rejoin the stream that launched the graph.
  for (Queue &queue : queues)
    if (!queue.isBranch)
      await(reinterpret_cast<cudaStream_t>(&queue));
}

} // namespace gptc::emulator
