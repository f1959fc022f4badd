// Streams and events. Work is deferred until the host waits for it, as late as CUDA allows.
#pragma once

#include "runtime/emulator/Capture.h"

#include <deque>
#include <list>

namespace gptc::emulator {

/// A flag that is set when a stream reaches a certain point. Null counts as reached.
using Milestone = std::shared_ptr<bool>;

/// One recording of an event. A default-constructed `Mark` stands for an event never recorded.
struct Mark {
  Milestone milestone;
  /// Replaces `milestone` if the event was recorded in a capture.
  std::optional<CapturedPoint> captured;
  bool followsCollectives = false;
};

/// Thrown by work that would never finish on a GPU. Its stream tries it again after `until`.
struct Stall {
  Milestone until;
  std::string reason;
};

class Streams {
public:
  static Streams &instance();

  cudaStream_t create();
  /// Finishes the stream's work first.
  void destroy(cudaStream_t stream);

  void enqueue(cudaStream_t stream, Work work);
  /// Other ranks need a collective to run even if this host never waits for it. So it is deferred
  /// only until another stream is told to wait for it, or its graph is launched. If the collective
  /// is captured, the graph keeps `lease`.
  void enqueueCollective(cudaStream_t stream, Work work, std::shared_ptr<void> lease);
  Mark record(cudaStream_t stream);
  /// Holds back the stream's later work until the mark.
  void waitEvent(cudaStream_t stream, const Mark &mark);

  /// Whether `stream` and `mark` belong to the same capture, or neither is captured.
  bool canAwait(cudaStream_t stream, const Mark &mark) const {
    return mark.captured ? isCapturing(stream) && capture->includes(*mark.captured)
                         : !isCapturing(stream);
  }

  /// Until `endCapture`, work queued on `stream`, or on streams that wait for its events, goes into
  /// a graph instead of running.
  void beginCapture(cudaStream_t stream);
  Graph endCapture(cudaStream_t stream);
  bool isCapturing(cudaStream_t stream) const { return capture && capture->includes(stream); }
  /// If a capture is under way, invalidates it and throws. Otherwise does nothing.
  void forbidInCapture(const char *action);
  /// Queues each branch as if it had a stream of its own.
  void launch(const Graph &graph, cudaStream_t stream);

  /// The `await` functions run work from randomly chosen streams until their target is reached, and
  /// no further. They throw `Fault` where a real host would hang.
  void await(const Mark &mark);
  void await(cudaStream_t stream);
  void awaitAll();
  /// Throws `Fault` if a stream is stalled. Used by calls that would block on a real GPU.
  void refuseIfStalled() const;
  /// Returns whether the mark had already been reached. If not, runs work toward the mark, so that
  /// a later poll can succeed.
  bool poll(const Mark &mark);
  bool poll(cudaStream_t stream);

  /// The fault that stopped the device. As on a GPU, it drops all work and lasts until a reset.
  const std::optional<Fault> &failure() const { return stopped; }
  void reset() {
    stopped.reset();
    capture.reset();
  }

  /// The events' clock, in microseconds. Each work item takes one tick, so that choices based on
  /// timing do not depend on the host's load.
  int64_t ticks = 0;

private:
  struct Item {
    Milestone after;
    Work work; ///< May be empty.
    Milestone done;
  };
  struct Queue {
    std::deque<Item> items;
    bool isBranch = false; ///< Whether this is a branch of one graph launch, rather than a stream.
    bool hasHadCollectives = false;
    uint32_t precedence = 0;
  };

  std::list<Queue>::iterator find(cudaStream_t stream);
  /// The end of the work queued so far.
  Mark endOf(cudaStream_t stream);
  void refuseCaptured(const Mark &mark);
  Queue *chooseQueue();
  void runFirstOf(Queue &queue);
  /// Runs queued work until `milestone` is reached. Stops early if no queue can make progress.
  void runUntil(const Milestone &milestone);

  std::list<Queue> queues;
  std::optional<Fault> stopped;
  Stall lastStall;
  std::optional<Capture> capture;
};

} // namespace gptc::emulator
