// A stream for each of offloading's queues. They are forked from the device's and joined again by
// events alone, so that an entry point is captured as one graph.
#pragma once

#include "runtime/cuda/CudaDevice.h"
#include "runtime/train/Offloader.h"

#include <array>
#include <vector>

namespace gptc::cuda {

class CudaOffloader final : public Offloader {
public:
  explicit CudaOffloader(CudaDevice &device);
  ~CudaOffloader() override;

  static CudaOffloader &of(Device &device) {
    return dynamic_cast<CudaOffloader &>(*device.offloader);
  }

  int64_t freeBytes() const override;
  void *allocate(int64_t bytes) override;
  void reserve(int64_t launches) override;
  void await(int64_t number) override;
  void finish() override;

  /// What `enqueue(stream)` queues is one launch.
  template <typename Enqueue>
  void start(OffloadQueue queue, const Enqueue &enqueue) {
    Lane &lane = lanes[static_cast<int>(queue)];
    begin(lane);
    enqueue(lane.stream.get());
    end(lane);
  }

private:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  /// A queue's stream. The numbers are those of launches, or 0.
  struct Lane {
    Owned<cudaStream_t, cudaStreamDestroy> stream;
    size_t last = 0, joined = 0;
  };

  void begin(const Lane &lane);
  void end(Lane &lane);
  void join(size_t number) const;

  CudaDevice &device;
  std::vector<Owned<void *, cudaFreeHost>> allocations;
  std::array<Lane, queueCount - collectiveQueues> lanes;
  Event fork;
  std::vector<Lane *> started; ///< Of each launch since the last `finish`.
  std::vector<Event> ends;     ///< And where it ends on that lane.
};

} // namespace gptc::cuda
