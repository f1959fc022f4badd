// Side streams that fork from the compute stream and rejoin it through events alone, so that a
// program's entry point can be captured as one CUDA graph.
#pragma once

#include "runtime/cuda/CudaDevice.h"

#include <functional>
#include <vector>

namespace gptc::cuda {

/// Launches are numbered from 1 across all side streams, and `finish` restarts
/// the numbering.
class SideStreams {
public:
  using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

  /// `join` must make the compute stream wait for the given event. `startAction` names the
  /// operation in error messages.
  SideStreams(CudaDevice &device, int count, Stream (*makeStream)(), const char *startAction,
              std::function<void(cudaEvent_t)> join);

  /// Makes room, so that this many launches between two `finish`es allocate nothing.
  void reserve(int64_t launches);

  /// Calls `enqueue` with side stream number `side`. The work that it queues counts as one launch,
  /// and runs after all work queued so far on the compute stream.
  template <typename Enqueue>
  void start(int side, const Enqueue &enqueue) {
    enqueue(fork(sides[side]));
    markEnd(sides[side]);
  }
  /// Numbers a launch that ran on the compute stream instead. Awaiting it waits for the side
  /// stream's earlier launches.
  void skip(int side) { started.emplace_back(&sides[side], sides[side].last); }

  /// Makes the compute stream wait for launch `number` and the earlier launches on its side stream.
  void await(int64_t number);
  /// Makes the compute stream wait for all launches, and restarts their numbering.
  void finish();
  /// Blocks the host until the compute stream and all side streams are idle, even side streams that
  /// a failure has left unjoined.
  void drain() const;

private:
  /// `last` is the number of the side stream's latest launch, and `joined` is the number of the
  /// latest that the compute stream waits for. 0 means none.
  struct Side {
    Stream stream;
    size_t last = 0, joined = 0;
  };

  cudaStream_t fork(const Side &side);
  void markEnd(Side &side);

  CudaDevice &device;
  const char *startAction;
  std::function<void(cudaEvent_t)> join;
  std::vector<Side> sides;
  Event forked = makeEvent();
  std::vector<Event> ends; ///< Each launch's completion event; unused for skipped launches.
  /// For each launch, its side stream and the value of that side stream's `last` just after the
  /// launch.
  std::vector<std::pair<Side *, size_t>> started;
};

} // namespace gptc::cuda
