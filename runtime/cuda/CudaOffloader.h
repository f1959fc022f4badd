// The CUDA `Offloader`: pinned host memory, and one stream per `OffloadQueue`.
#pragma once

#include "runtime/core/Offloader.h"
#include "runtime/cuda/SideStreams.h"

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
  void reserve(int64_t launches) override { streams.reserve(launches); }
  void await(int64_t number) override { streams.await(number); }
  void finish() override { streams.finish(); }

  /// Calls `enqueue` with the queue's stream. All the work that it queues counts as one launch.
  template <typename Enqueue>
  void start(OffloadQueue queue, const Enqueue &enqueue) {
    streams.start(static_cast<int>(queue), enqueue);
  }

private:
  std::vector<Owned<void *, cudaFreeHost>> allocations;
  SideStreams streams;
};

} // namespace gptc::cuda
