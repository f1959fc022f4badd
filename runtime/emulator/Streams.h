// Streams and events. Work is deferred until the host waits for it, as late as CUDA allows.
#pragma once

#include "runtime/emulator/Capture.h"

#include <deque>
#include <list>

namespace gptc::emulator {

/// Set when a stream gets somewhere. Null counts as reached.
using Milestone = std::shared_ptr<bool>;

/// One recording of an event. As it is made, it stands for an event never recorded.
struct Mark {
  Milestone milestone;
  std::optional<CapturedPoint> captured; ///< Instead of the milestone.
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
  /// Other processes need a collective to run even if this host never waits for it. So it is
  /// deferred only until another stream is told to wait for it, or its graph is launched. A graph
  /// keeps `lease`.
  void enqueueCollective(cudaStream_t stream, Work work, std::shared_ptr<void> lease);
  Mark record(cudaStream_t stream);
  /// Holds back the stream's later work until the mark.
  void holdUntil(cudaStream_t stream, const Mark &mark);

  /// Whether the two are in the same capture, or both in none.
  bool canAwait(cudaStream_t stream, const Mark &mark) const {
    return mark.captured ? isCapturing(stream) && capture->includes(*mark.captured)
                         : !isCapturing(stream);
  }

  /// Between these two, what is queued on the stream, and on those that wait for its marks, goes
  /// into a graph and does not run.
  void beginCapture(cudaStream_t stream);
  Graph endCapture(cudaStream_t stream);
  bool isCapturing(cudaStream_t stream) const { return capture && capture->includes(stream); }
  /// Spoils a capture that is under way, and throws.
  void forbidInCapture(const char *action);
  /// Queues each branch as if it had a stream of its own.
  void launch(const Graph &graph, cudaStream_t stream);

  /// These run work from streams chosen at random until the mark, and no further. They throw where
  /// the host would wait for ever.
  void await(const Mark &mark);
  void await(cudaStream_t stream);
  void awaitAll();
  /// For a call that would block on a GPU.
  void refuseIfStalled() const;
  /// Whether the mark had been reached. If not, work runs as far as it can, ready for the next
  /// call.
  bool poll(const Mark &mark);
  bool poll(cudaStream_t stream);

  /// The fault that stopped the device. As on a GPU, it drops all work and lasts until a reset.
  const std::optional<Fault> &failure() const { return stopped; }
  void reset() {
    stopped.reset();
    capture.reset();
  }

  /// The events' clock, in microseconds. Each piece of work takes one, so that what is chosen by
  /// timing does not depend on the host's load.
  int64_t ticks = 0;

private:
  struct Item {
    Milestone after;
    Work work; ///< May be empty.
    Milestone done;
  };
  struct Queue {
    std::deque<Item> items;
    bool isBranch = false; ///< Of one launch of a graph, rather than a stream.
    bool hasHadCollectives = false;
    uint32_t precedence = 0;
  };

  std::list<Queue>::iterator find(cudaStream_t stream);
  /// The end of the work queued so far.
  Mark endOf(cudaStream_t stream);
  void refuseCaptured(const Mark &mark);
  Queue *chooseQueue();
  void runFirstOf(Queue &queue);
  /// Stops early if no queue can go on.
  void runUntil(const Milestone &milestone);

  std::list<Queue> queues;
  std::optional<Fault> stopped;
  Stall lastStall;
  std::optional<Capture> capture;
};

} // namespace gptc::emulator
