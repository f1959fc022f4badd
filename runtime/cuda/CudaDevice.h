// One GPU, its memory and its stream, as the kernels of this folder see it.
#pragma once

#include "runtime/cuda/Entry.h"
#include "runtime/cuda/Handles.h"
#include "runtime/cuda/TrialOperands.h"
#include "runtime/cuda/UploadRing.h"
#include "support/contract/CudaOverheads.h"

#include <vector>

namespace gptc::cuda {

/// Grids and blocks are one-dimensional, because a grid's y and z are limited to 65,535.
struct LaunchShape {
  int64_t blocks;
  int threads;
  int sharedBytes = 0;
};

inline bool isAligned16(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

class CudaDevice final : public Device {
public:
  /// Uses the calling thread's current CUDA device.
  explicit CudaDevice(TrialKernels trialKernels);
  ~CudaDevice() override;

  static CudaDevice &from(Device &device) { return dynamic_cast<CudaDevice &>(device); }

  std::string describe() const override { return description; }
  Limits limits() const override { return rates; }
  int64_t freeBytes() const override;
  int64_t marginBytes() const override { return cudaMarginBytes; }
  int64_t usedBytes() const override;
  void *allocate(int64_t bytes) override;
  void upload(void *destination, const void *source, int64_t bytes) override;
  void download(void *destination, const void *source, int64_t bytes) override;
  void finish() const override;
  std::unique_ptr<Offloader> makeOffloader() override;
  void limitBacklog() override;

  bool beginRecording() override;
  std::unique_ptr<Recording> endRecording() override;
  std::unique_ptr<Timeline> makeTimeline(int64_t marks) override;
  void beginRange(const char *name) override;
  void endRange() override;

  /// The compute capability: 90 for 9.0.
  int sm() const { return gpu.major * 10 + gpu.minor; }
  const cudaDeviceProp &properties() const { return gpu; }
  cudaStream_t stream() const { return computeStream.get(); }
  cublasLtHandle_t blas() const { return blasHandle.get(); }

  /// Loads a kernel now and sets its dynamic shared memory limit. Otherwise CUDA would load it
  /// lazily, and so allocate memory or find an architecture mismatch in the middle of the first
  /// step.
  void load(const void *entry, int sharedBytes = 0) const;

  /// Queues a kernel. `arguments` holds each argument's address; the values are copied before this
  /// returns.
  void launch(const void *entry, LaunchShape shape, const void **arguments) const;

  template <typename... Parameters>
  void launch(KernelEntry<Parameters...> entry, LaunchShape shape,
              const std::type_identity_t<Parameters> &...arguments) const {
    const void *addresses[] = {static_cast<const void *>(&arguments)...};
    launch(entry.address, shape, addresses);
  }

  /// Every host wait for work that may include collectives must go through this waiter.
  Waiter waiter;
  const TrialKernels trialKernels;

private:
  cudaDeviceProp gpu{};
  std::string description;
  Limits rates;
  Owned<cudaStream_t, cudaStreamDestroy> computeStream;
  Owned<cublasLtHandle_t, cublasLtDestroy> blasHandle;
  UploadRing uploads;
  bool recording = false;
  Event backlogMarks[2];
  std::vector<Owned<void *, cudaFree>> allocations;
};

} // namespace gptc::cuda
