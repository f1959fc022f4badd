// Waits by blocking, or by polling when peers may fail.
#include "runtime/cuda/Waiter.h"

#include "runtime/cuda/Handles.h"

#include <thread>

namespace gptc::cuda {
namespace {

template <typename Handle>
void wait(Handle handle, cudaError_t (*block)(Handle), cudaError_t (*query)(Handle),
          const std::function<void()> &checkPeers) {
  cudaError_t status = checkPeers ? query(handle) : block(handle);
  for (; status == cudaErrorNotReady; status = query(handle)) {
    cudaGetLastError(); // Clear "not ready", or a library would mistake it for its own failure.
    checkPeers();
    std::this_thread::yield(); // Spin, as CUDA's own wait does; sleeping would leave the GPU idle.
  }
  check(status, "finish the work queued on the GPU");
  // A failed collective may return instead of hanging, and then its results must not be used.
  if (checkPeers)
    checkPeers();
}

} // namespace

void Waiter::await(cudaStream_t stream) const {
  wait(stream, cudaStreamSynchronize, cudaStreamQuery, checkPeers);
}

void Waiter::await(cudaEvent_t event) const {
  wait(event, cudaEventSynchronize, cudaEventQuery, checkPeers);
}

} // namespace gptc::cuda
