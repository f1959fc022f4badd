// Side streams that fork from the compute stream and rejoin it through events alone, so that a
// program's entry point can be captured as one CUDA graph.
#pragma once

#include "runtime/cuda/CudaDevice.h"

#include <functional>
#include <vector>

namespace gptc::cuda {

/// A lane is one side stream. Launches are numbered from 1 across all lanes, and `finish` restarts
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

  /// Calls `enqueue` with the lane's stream. The work that it queues counts as one launch, and runs
  /// after all work queued so far on the compute stream.
  template <typename Enqueue>
  void start(int lane, const Enqueue &enqueue) {
    enqueue(fork(lanes[lane]));
    markEnd(lanes[lane]);
  }
  /// Numbers a launch that ran on the compute stream instead. Awaiting it waits for the lane's
  /// earlier launches.
  void skip(int lane) { started.emplace_back(&lanes[lane], lanes[lane].last); }

  /// Makes the compute stream wait for launch `number` and the earlier launches on its lane.
  void await(int64_t number);
  /// Makes the compute stream wait for all launches, and restarts their numbering.
  void finish();
  /// Blocks the host until the compute stream and all lanes are idle, even lanes that a failure has
  /// left unjoined.
  void drain() const;

private:
  /// `last` is the number of the lane's latest launch, and `joined` is the number of the latest
  /// that the compute stream waits for. 0 means none.
  struct Lane {
    Stream stream;
    size_t last = 0, joined = 0;
  };

  cudaStream_t fork(const Lane &lane);
  void markEnd(Lane &lane);

  CudaDevice &device;
  const char *startAction;
  std::function<void(cudaEvent_t)> join;
  std::vector<Lane> lanes;
  Event forked = makeEvent();
  std::vector<Event> ends; ///< Each launch's completion event; unused for skipped launches.
  /// For each launch, its lane and the value of that lane's `last` just after the launch.
  std::vector<std::pair<Lane *, size_t>> started;
};

} // namespace gptc::cuda
