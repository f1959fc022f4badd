// Streams and events. Work is deferred until the host waits for it, as late as CUDA allows.
#pragma once

#include "runtime/emulator/Fault.h"

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>

namespace gptc::emulator {

/// Set when a stream reaches one recording of an event. Null for an event never recorded.
using Milestone = std::shared_ptr<bool>;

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

  /// Runs work from streams chosen at random until the milestone, and no further.
  void runUntil(const Milestone &milestone);
  void runAll();

  /// The fault that stopped the device. As on a GPU, it drops all work and lasts until a reset.
  const std::optional<Fault> &failure() const { return stopped; }
  void reset() { stopped.reset(); }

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
};

} // namespace gptc::emulator
