// Streams and events. Work is deferred until the host waits for it, as late as CUDA allows.
#pragma once

#include "runtime/emulator/Fault.h"

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

namespace gptc::emulator {

/// Set when a stream reaches one recording of an event. Null for an event never recorded.
using Milestone = std::shared_ptr<bool>;

/// Captured work, with the arguments that it had then.
using Graph = std::vector<std::function<void()>>;

class Streams {
public:
  static Streams &instance();

  cudaStream_t create();
  /// Finishes the stream's work first.
  void destroy(cudaStream_t stream);

  /// `work` may touch device memory, and throw `Fault`.
  void enqueue(cudaStream_t stream, std::function<void()> work);
  Milestone record(cudaStream_t stream);
  /// Holds back the stream's later work until the milestone.
  void holdUntil(cudaStream_t stream, Milestone milestone);

  /// Between these two, what is queued on the stream goes into a graph and does not run.
  void beginCapture(cudaStream_t stream);
  Graph endCapture(cudaStream_t stream);
  /// Spoils a capture that is under way, and throws.
  void forbidInCapture(const char *action);

  /// Runs work from streams chosen at random until the milestone, and no further.
  void runUntil(const Milestone &milestone);
  void runAll();

  /// The fault that stopped the device. As on a GPU, it drops all work and lasts until a reset.
  const std::optional<Fault> &failure() const { return stopped; }
  void reset() {
    stopped.reset();
    capture.reset();
  }

private:
  struct Item {
    Milestone after;
    std::function<void()> work;
  };
  using Queue = std::deque<Item>;

  std::list<Queue>::iterator find(cudaStream_t stream);
  /// Runs one item, if any stream has one that is not held back.
  bool runOne();

  std::list<Queue> queues;
  std::optional<Fault> stopped;

  struct Capture {
    cudaStream_t stream;
    Graph graph;
    std::optional<Fault> spoilt;
  };
  std::optional<Capture> capture;
};

} // namespace gptc::emulator
