// Uploads that do not wait for the device.
#pragma once

#include "runtime/cuda/Handles.h"
#include "runtime/cuda/Waiter.h"
#include "support/contract/CudaOverheads.h"

#include <array>
#include <cstdint>

namespace gptc::cuda {

/// Stages uploads in a ring of pinned segments, which the device reads later. Small uploads share a
/// segment. A segment is reused only once the event recorded after its last copy has completed, so
/// the host waits only when it is a whole ring ahead of the device.
class UploadRing {
public:
  static constexpr int segments = 4;
  static constexpr int64_t segmentBytes = cudaUploadBytes / segments;

  /// The stream must be idle when the ring is destroyed.
  UploadRing(cudaStream_t stream, const Waiter &waiter);

  /// Takes any size. `source` may be reused on return.
  void upload(void *destination, const void *source, int64_t bytes);

private:
  void nextSegment();

  cudaStream_t stream;
  const Waiter &waiter;
  Owned<void *, cudaFreeHost> pinned;
  std::array<Event, segments> drained;
  int segment = 0;
  int64_t filled = 0;
};

} // namespace gptc::cuda
