// The ring of pinned memory behind `Device::upload`.
#include "runtime/cuda/UploadRing.h"

#include "support/contract/KernelShapes.h"

#include <algorithm>
#include <cstring>

namespace gptc::cuda {

UploadRing::UploadRing(cudaStream_t stream, const Waiter &waiter)
    : stream(stream), waiter(waiter),
      pinned(createOwned<decltype(pinned)>("allocate pinned memory for uploads", cudaHostAlloc,
                                           cudaUploadBytes, cudaHostAllocDefault)) {
  for (auto &event : drained)
    event = makeEvent();
}

void UploadRing::upload(void *destination, const void *source, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    if (filled == segmentBytes)
      nextSegment();
    const int64_t piece = std::min(bytes - done, segmentBytes - filled);
    char *staged = static_cast<char *>(pinned.get()) + segment * segmentBytes + filled;
    std::memcpy(staged, static_cast<const char *>(source) + done, piece);
    check(cudaMemcpyAsync(static_cast<char *>(destination) + done, staged, piece,
                          cudaMemcpyHostToDevice, stream),
          "copy to the GPU");
    filled = roundUp(filled + piece, bufferAlignment);
    done += piece;
  }
}

void UploadRing::nextSegment() {
  check(cudaEventRecord(drained[segment].get(), stream), "record an event");
  segment = (segment + 1) % segments;
  filled = 0;
  // On the first lap the event has never been recorded, which counts as complete.
  waiter.await(drained[segment].get());
}

} // namespace gptc::cuda
