// How the host waits for the GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace gptc::cuda {

/// A collective whose network has failed never finishes, and CUDA reports no error. So if
/// `checkPeers` is set, the host polls instead of blocking, and calls `checkPeers` between polls.
class Waiter {
public:
  void await(cudaStream_t stream) const;
  void await(cudaEvent_t event) const;

  /// Throws `RunError` if a collective has failed, so that the wait might never end.
  std::function<void()> checkPeers;
};

} // namespace gptc::cuda
