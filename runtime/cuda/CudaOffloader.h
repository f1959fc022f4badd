// Pinned memory, and a stream for each of offloading's queues.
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

  /// What `enqueue(stream)` queues is one launch.
  template <typename Enqueue>
  void start(OffloadQueue queue, const Enqueue &enqueue) {
    streams.start(static_cast<int>(queue), enqueue);
  }

private:
  std::vector<Owned<void *, cudaFreeHost>> allocations;
  SideStreams streams;
};

} // namespace gptc::cuda
