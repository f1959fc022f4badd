// Streams that are forked from the device's and joined to it again by events alone, so that an
// entry point is captured as one graph.
#pragma once

#include "runtime/cuda/CudaDevice.h"

#include <functional>
#include <vector>

namespace gptc::cuda {

/// Launches are counted from 1, over all lanes, since the last `finish`.
class SideStreams {
public:
  using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

  /// `join` holds back the device's stream until an event. `startAction` is for errors.
  SideStreams(CudaDevice &device, int count, Stream (*makeStream)(), const char *startAction,
              std::function<void(cudaEvent_t)> join);

  /// Makes room, so that this many launches between two `finish`es allocate nothing.
  void reserve(int64_t launches);

  /// What `enqueue(stream)` queues is one launch, after the device's work so far.
  template <typename Enqueue>
  void start(int lane, const Enqueue &enqueue) {
    enqueue(fork(lanes[lane]));
    markEnd(lanes[lane]);
  }
  /// Counts a launch that ran on the device's own stream. To await it is to await the lane so far.
  void skip(int lane) { started.emplace_back(&lanes[lane], lanes[lane].last); }

  /// Holds back the device for this launch, and those before it on its lane.
  void await(int64_t number);
  /// The same for all of them.
  void finish();
  /// Waits on the host for the device and every lane, even one that a failure has left unjoined.
  void drain() const;

private:
  /// The numbers are those of launches, or 0.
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
  std::vector<Event> ends; ///< Of each launch; a skipped one's is unused.
  /// For each launch, its lane and that lane's `last` once it had started.
  std::vector<std::pair<Lane *, size_t>> started;
};

} // namespace gptc::cuda
